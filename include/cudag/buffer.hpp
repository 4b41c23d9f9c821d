#pragma once

#include <concepts>
#include <cudag/buffer_view.hpp>
#include <cudag/detail/count.hpp>
#include <cudag/detail/memory.hpp>
#include <initializer_list>
#include <iterator>
#include <span>
#include <vector>

namespace cudag {

namespace detail {
template <class Range, class Value>
concept RangeOf = requires(Range& range) {
  { *std::begin(range) } -> std::convertible_to<Value>;
  std::end(range);
};

/// The address in a pointer, or in a wrapper of one such as `thrust::device_ptr`.
template <class Pointer>
  requires std::is_pointer_v<Pointer> || requires(const Pointer& pointer) { pointer.get(); }
auto raw_pointer(const Pointer& pointer) {
  if constexpr (std::is_pointer_v<Pointer>) {
    return pointer;
  } else {
    return pointer.get();
  }
}

/// A container whose elements lie side by side and outlast the call.
template <class Container, class Value>
concept Lends = (std::is_lvalue_reference_v<Container> || std::ranges::enable_borrowed_range<Container>) &&
                requires(Container& container) {
                  { raw_pointer(std::data(container)) } -> std::same_as<Value*>;
                  std::size(container);
                };
}  // namespace detail

/// A shared handle to an array on a device or the host. Nodes that take it keep it alive.
/// The contents start undefined.
template <class Value>
class Buffer {
  static_assert(std::is_trivially_copyable_v<Value>, "a Buffer holds trivially copyable elements");

 public:
  using value_type = Value;

  /// A buffer of no elements.
  Buffer() = default;

  /// `n` elements. On the host they are pinned where a driver exists.
  Buffer(Location location, detail::Count n)
      : slice_{detail::allocate(location, detail::byte_count(n.value, sizeof(Value)))} {}

  /// `n` elements that work queued in `stream` from now on may use. They are freed in its order too.
  Buffer(const Stream& stream, detail::Count n)
      : slice_{detail::allocate(stream, detail::byte_count(n.value, sizeof(Value)))} {}

  /// A copy of `values`.
  template <detail::RangeOf<Value> Range = std::initializer_list<Value>>
  Buffer(Location location, Range&& values) {
    with_bytes(values, [&](auto bytes) { slice_ = detail::allocate_copy(location, bytes); });
  }

  /// `n` elements that somebody else allocated, on a device or the host. `owner` lives while a handle, node
  /// or launch needs them; without one, the caller keeps them. Throws `Errc::bad_argument` if the driver
  /// knows that they are not all there.
  [[nodiscard]] static Buffer borrow(Value* pointer, detail::Count n,
                                     std::shared_ptr<const void> owner = {}) {
    return Buffer{detail::borrow_memory(reinterpret_cast<std::byte*>(pointer),
                                        detail::byte_count(n.value, sizeof(Value)), std::move(owner))};
  }

  /// The elements of a span or a named container, such as a `thrust::device_vector`, which keeps them in
  /// place.
  template <detail::Lends<Value> Container>
  [[nodiscard]] static Buffer borrow(Container&& container) {
    return borrow(detail::raw_pointer(std::data(container)), std::size(container));
  }

  explicit Buffer(detail::Slice slice) noexcept : slice_{std::move(slice)} {}

  // Moving copies, so that no handle keeps a pointer without its owner.
  Buffer(const Buffer&) = default;
  Buffer& operator=(const Buffer&) = default;

  [[nodiscard]] Value* data() const noexcept { return reinterpret_cast<Value*>(slice_.data); }
  [[nodiscard]] Value* native_handle() const noexcept { return data(); }
  [[nodiscard]] std::size_t size() const noexcept { return slice_.bytes / sizeof(Value); }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return slice_.bytes; }
  [[nodiscard]] bool empty() const noexcept { return slice_.bytes == 0; }
  [[nodiscard]] Location location() const noexcept {
    return slice_.memory ? slice_.memory->location : Host{};
  }

  /// `n` elements from `offset` on, sharing this allocation. Throws `Errc::bad_argument` past the end.
  [[nodiscard]] Buffer slice(std::size_t offset, std::size_t n) const {
    detail::check_slice(offset, n, size());
    return Buffer{detail::Slice{slice_.memory, slice_.data + offset * sizeof(Value), n * sizeof(Value)}};
  }

  /// The same where `offset` or `n` is a `Param` or a `Pack`. The bounds are checked at each `update`.
  template <class Offset, class Number>
    requires detail::MovingBounds<Offset, Number>
  [[nodiscard]] BufferView<Value> slice(const Offset& offset, const Number& n) const {
    return detail::slice_view(*this, offset, n);
  }

  /// Overwrites every element, and has finished on return. It comes after the work in `stream`, or without
  /// one, after cudag's launches that use the buffer, and it rethrows what a host node of those threw. Throws
  /// `Errc::bad_argument` if the sizes differ, or if it has no stream and an unsubmitted step uses the
  /// buffer.
  template <detail::RangeOf<Value> Range = std::initializer_list<Value>>
  void assign(Range&& values) const {
    with_bytes(values, [&](auto bytes) { detail::copy_in(slice_, bytes, nullptr); });
  }
  template <detail::RangeOf<Value> Range = std::initializer_list<Value>>
  void assign(Range&& values, const Stream& stream) const {
    with_bytes(values, [&](auto bytes) { detail::copy_in(slice_, bytes, &stream); });
  }

  /// Reads every element, ordered as `assign` is.
  [[nodiscard]] std::vector<Value> to_vector() const { return read(nullptr); }
  [[nodiscard]] std::vector<Value> to_vector(const Stream& stream) const { return read(&stream); }

  /// Whether both name the same elements.
  friend bool operator==(const Buffer&, const Buffer&) = default;

  friend const detail::Slice& slice_of(const Buffer& buffer) noexcept { return buffer.slice_; }

 private:
  // std::vector<bool> packs its bits, so bools travel as bytes.
  using Element = std::conditional_t<std::is_same_v<Value, bool>, unsigned char, Value>;

  template <class Range, class Fn>
  static void with_bytes(Range& values, Fn use) {
    if constexpr (std::is_constructible_v<std::span<const Value>, Range&>) {
      use(std::as_bytes(std::span<const Value>(values)));
    } else {
      std::vector<Element> elements;
      for (auto&& value : values) elements.push_back(static_cast<Value>(value));
      use(std::as_bytes(std::span<const Element>(elements)));
    }
  }

  std::vector<Value> read(const Stream* stream) const {
    std::vector<Element> elements(size());
    detail::copy_out(std::as_writable_bytes(std::span<Element>(elements)), slice_, stream);
    if constexpr (std::is_same_v<Value, Element>) {
      return elements;
    } else {
      return {elements.begin(), elements.end()};
    }
  }

  detail::Slice slice_;
};

namespace detail {

// Matches a `Buffer` and the classes derived from it.
template <class Buf>
  requires requires(const Buf& buffer) { slice_of(buffer); }
struct Binder<Buf> {
  using Element = typename Buf::value_type;
  using Resolved = Element*;
  static void bind(Op& op, Site site, const Buf& buffer) { bind_slice(op, site, slice_of(buffer)); }
  static void bind_region(Op& op, Site site, const Buf& buffer) {
    bind(op, site, buffer);
    store(op.fields.data() + site.position + sizeof(Resolved), buffer.size_bytes());
  }
};

}  // namespace detail
}  // namespace cudag
