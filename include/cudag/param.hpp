#pragma once

#include <cudag/buffer.hpp>
#include <cudag/detail/bind.hpp>
#include <span>

namespace cudag {

namespace detail {

class ParamState;

/// The untyped part of a `Param`. Its value is either plain bytes or a slice of memory.
class CUDAG_API ParamHandle {
 public:
  explicit ParamHandle(std::span<const std::byte> bytes);
  explicit ParamHandle(const Slice& slice);
  ParamHandle(const ParamHandle&) = default;
  ParamHandle& operator=(const ParamHandle&) = default;

  void set(std::span<const std::byte> bytes) const;
  void set(const Slice& slice) const;
  [[nodiscard]] const std::byte* bytes() const noexcept;
  [[nodiscard]] const Slice& slice() const noexcept;
  [[nodiscard]] const ResourcePtr& source() const noexcept { return state_; }

  friend bool operator==(const ParamHandle&, const ParamHandle&) = default;

 private:
  ResourcePtr state_;
};

}  // namespace detail

/// A value that many nodes share, in any number of graphs. An exec sees a new value at its next
/// `update`. It serves as an argument, a `for_each` count or a fill value.
template <class Value>
class Param {
  static_assert(detail::Plain<Value>, "a Param holds a trivially copyable value or a Buffer");

 public:
  explicit Param(const Value& value) : handle_{bytes_of(value)} {}

  void set(const Value& value) const { handle_.set(bytes_of(value)); }
  [[nodiscard]] Value get() const { return detail::load<Value>(handle_.bytes()); }

  /// Whether both name the same parameter.
  friend bool operator==(const Param&, const Param&) = default;

 private:
  friend struct detail::Binder<Param>;

  static auto bytes_of(const Value& value) {
    std::array<std::byte, detail::describe<Value>().size> bytes{};
    detail::store(bytes.data(), value);
    return bytes;
  }

  detail::ParamHandle handle_;
};

/// A buffer that can be swapped or regrown everywhere at once. It serves wherever a `Buffer` does.
template <class Value>
class Param<Buffer<Value>> {
 public:
  explicit Param(const Buffer<Value>& buffer) : handle_{slice_of(buffer)} {}

  void set(const Buffer<Value>& buffer) const { handle_.set(slice_of(buffer)); }
  [[nodiscard]] Buffer<Value> get() const { return Buffer<Value>{handle_.slice()}; }

  /// `n` elements from `offset` on, of whichever buffer this holds. Each is a number, a `Param` or a `Pack`.
  template <detail::HostCount Offset, detail::HostCount Number>
  [[nodiscard]] BufferView<Value> slice(const Offset& offset, const Number& n) const {
    return detail::slice_view(*this, offset, n);
  }

  friend bool operator==(const Param&, const Param&) = default;

 private:
  friend struct detail::Binder<Param>;

  detail::ParamHandle handle_;
};

namespace detail {

template <class Value>
struct Binder<Param<Value>> {
  using Resolved = Value;
  static void bind(Op& op, Site site, const Param<Value>& param) {
    bind_value(op, site, param.handle_.source());
  }
};

template <class Value>
struct Binder<Param<Buffer<Value>>> {
  using Element = Value;
  using Resolved = Value*;
  static void bind(Op& op, Site site, const Param<Buffer<Value>>& param,
                   Binding::Form form = Binding::Form::pointer) {
    op.bindings.push_back(
        {param.handle_.source(), 0, Binding::whole, site.position, site.argument, form, site.access});
  }
  static void bind_region(Op& op, Site site, const Param<Buffer<Value>>& param) {
    bind(op, site, param, Binding::Form::region);
  }
};

}  // namespace detail
}  // namespace cudag
