#pragma once

#include <cudag/detail/bind_count.hpp>

namespace cudag {

template <class Value>
class BufferView;

namespace detail {

/// The bounds of a slice, of which one at least can change.
template <class Offset, class Number>
concept MovingBounds =
    HostCount<Offset> && HostCount<Number> && (SymbolicArgument<Offset> || SymbolicArgument<Number>);

template <class Buf, class Offset, class Number>
BufferView<typename Binder<Buf>::Element> slice_view(const Buf& buffer, const Offset& offset,
                                                     const Number& n) {
  Op call = view_call(buffer);
  bind_size(call, view_site(offsetof(ViewFields, offset)), offset);
  bind_size(call, view_site(offsetof(ViewFields, count)), n);
  return BufferView<typename Binder<Buf>::Element>{make_view(ViewKind::slice, std::move(call))};
}

}  // namespace detail

/// Elements that are picked later: a slice whose bounds follow `Param`s, or one of the buffers that a loop
/// alternates between. It serves as an argument or an operand, and keeps what it is made of alive.
/// Bounds that are out of range throw `Errc::bad_argument` at `update`, naming the node.
template <class Value>
class BufferView {
 public:
  using value_type = Value;

  explicit BufferView(detail::ResourcePtr region) : region_{std::move(region)} {
    pointer_ = detail::make_view(detail::ViewKind::pointer, detail::view_call(*this));
  }
  BufferView(const BufferView&) = default;
  BufferView& operator=(const BufferView&) = default;

  /// `n` elements from `offset` on. Each is a number, a `Param` or a `Pack`.
  template <detail::HostCount Offset, detail::HostCount Number>
  [[nodiscard]] BufferView slice(const Offset& offset, const Number& n) const {
    return detail::slice_view(*this, offset, n);
  }

 private:
  friend struct detail::Binder<BufferView>;

  detail::ResourcePtr region_;
  detail::ResourcePtr pointer_;
};

namespace detail {
template <class Value>
struct Binder<BufferView<Value>> {
  using Element = Value;
  using Resolved = Value*;
  static void bind(Op& op, Site site, const BufferView<Value>& view) { bind_value(op, site, view.pointer_); }
  static void bind_region(Op& op, Site site, const BufferView<Value>& view) {
    op.bindings.push_back(Binding{view.region_, 0, Binding::whole, site.position, site.argument,
                                  Binding::Form::region, site.access});
  }
};
}  // namespace detail

}  // namespace cudag
