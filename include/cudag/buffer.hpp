#pragma once

#include <concepts>
#include <cudag/detail/count.hpp>
#include <cudag/detail/memory.hpp>
#include <initializer_list>
#include <iterator>
#include <span>
#include <vector>

namespace cudag {

namespace detail {
template <class R, class T>
concept RangeOf = requires(R& range) {
  { *std::begin(range) } -> std::convertible_to<T>;
  std::end(range);
};
}  // namespace detail

/// A shared handle to an array on a device or the host. Nodes that take it keep it alive.
/// The contents start undefined.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>, "a Buffer holds trivially copyable elements");

 public:
  using value_type = T;

  /// A buffer of no elements.
  Buffer() = default;

  /// `n` elements. On the host they are pinned where a driver exists.
  Buffer(Location location, detail::Count n)
      : slice_{detail::allocate(location, detail::byte_count(n.value, sizeof(T)))} {}

  /// `n` elements that work queued in `stream` from now on may use.
  Buffer(const Stream& stream, detail::Count n)
      : slice_{detail::allocate(stream, detail::byte_count(n.value, sizeof(T)))} {}

  /// A copy of `values`.
  template <detail::RangeOf<T> R = std::initializer_list<T>>
  Buffer(Location location, R&& values) {
    with_bytes(values, [&](std::span<const std::byte> bytes) {
      slice_ = detail::allocate(location, bytes.size());
      detail::copy_in(slice_, bytes, nullptr);
    });
  }

  explicit Buffer(detail::Slice slice) noexcept : slice_{std::move(slice)} {}

  // Moving copies, so that no handle keeps a pointer without its owner.
  Buffer(const Buffer&) = default;
  Buffer& operator=(const Buffer&) = default;

  [[nodiscard]] T* data() const noexcept { return reinterpret_cast<T*>(slice_.data); }
  [[nodiscard]] T* native_handle() const noexcept { return data(); }
  [[nodiscard]] std::size_t size() const noexcept { return slice_.bytes / sizeof(T); }
  [[nodiscard]] std::size_t size_bytes() const noexcept { return slice_.bytes; }
  [[nodiscard]] bool empty() const noexcept { return slice_.bytes == 0; }
  [[nodiscard]] Location location() const noexcept {
    return slice_.memory ? slice_.memory->location : Host{};
  }

  /// `n` elements from `offset` on, sharing this allocation. Throws `Errc::bad_argument` past the end.
  [[nodiscard]] Buffer slice(std::size_t offset, std::size_t n) const {
    detail::check_slice(offset, n, size());
    return Buffer{detail::Slice{slice_.memory, slice_.data + offset * sizeof(T), n * sizeof(T)}};
  }

  /// Overwrites every element, and has finished on return. It is ordered with no stream, or after
  /// the work in `stream`. Throws `Errc::bad_argument` if the sizes differ.
  template <detail::RangeOf<T> R = std::initializer_list<T>>
  void assign(R&& values) const {
    with_bytes(values, [&](auto bytes) { detail::copy_in(slice_, bytes, nullptr); });
  }
  template <detail::RangeOf<T> R = std::initializer_list<T>>
  void assign(R&& values, const Stream& stream) const {
    with_bytes(values, [&](auto bytes) { detail::copy_in(slice_, bytes, &stream); });
  }

  /// Reads every element, ordered as `assign` is.
  [[nodiscard]] std::vector<T> to_vector() const { return read(nullptr); }
  [[nodiscard]] std::vector<T> to_vector(const Stream& stream) const { return read(&stream); }

  /// Whether both name the same elements.
  friend bool operator==(const Buffer&, const Buffer&) = default;

  friend const detail::Slice& slice_of(const Buffer& buffer) noexcept { return buffer.slice_; }

 private:
  // std::vector<bool> packs its bits, so bools travel as bytes.
  using Element = std::conditional_t<std::is_same_v<T, bool>, unsigned char, T>;

  template <class R, class F>
  static void with_bytes(R& values, F use) {
    if constexpr (std::is_constructible_v<std::span<const T>, R&>) {
      use(std::as_bytes(std::span<const T>(values)));
    } else {
      std::vector<Element> elements;
      for (auto&& value : values) elements.push_back(static_cast<T>(value));
      use(std::as_bytes(std::span<const Element>(elements)));
    }
  }

  std::vector<T> read(const Stream* stream) const {
    std::vector<Element> elements(size());
    detail::copy_out(std::as_writable_bytes(std::span<Element>(elements)), slice_, stream);
    if constexpr (std::is_same_v<T, Element>) {
      return elements;
    } else {
      return {elements.begin(), elements.end()};
    }
  }

  detail::Slice slice_;
};

namespace detail {

// Matches a `Buffer` and the classes derived from it.
template <class B>
  requires requires(const B& buffer) { slice_of(buffer); }
struct Binder<B> {
  using Element = typename B::value_type;
  using Resolved = Element*;
  static void bind(Op& op, Site site, const B& buffer) { bind_slice(op, site, slice_of(buffer)); }
  static void bind_region(Op& op, Site site, const B& buffer) {
    bind(op, site, buffer);
    store(op.fields.data() + site.position + sizeof(Resolved), buffer.size_bytes());
  }
};

}  // namespace detail
}  // namespace cudag
