#pragma once

#include <cudag/access.hpp>

namespace cudag {

/// A value that is read from memory when a node starts, with no round trip to the host. It serves as an
/// argument of a kernel or of `for_each`, and as the count of `for_each` or `repeat`. A number converts to
/// its parameter's type as in a call, and a negative count is 0.
template <class Value>
class ValueAt {
 public:
  explicit ValueAt(detail::ResourcePtr locator) noexcept : locator_{std::move(locator)} {}
  ValueAt(const ValueAt&) = default;
  ValueAt& operator=(const ValueAt&) = default;

 private:
  friend struct detail::Binder<ValueAt>;

  detail::ResourcePtr locator_;
};

/// What the one element of `buffer` holds when the node starts. It counts as a read. A buffer of another size
/// throws `Errc::bad_argument`: at once, or at `update` if its size can change.
template <detail::BufferLike Buf>
auto value_at(const Buf& buffer) {
  using Value = typename detail::Binder<Buf>::Element;
  return ValueAt<Value>{detail::make_view(detail::ViewKind::locator,
                                          detail::view_call(buffer, detail::Access::read),
                                          detail::number_type<Value>())};
}

namespace detail {
template <class Value>
struct Binder<ValueAt<Value>> {
  using Resolved = Value;
  static constexpr bool read_at_start = true;

  /// With `Form::value`, the node gets the locator and reads through it itself.
  static void bind(Op& op, Site site, const ValueAt<Value>& value, Binding::Form form = Binding::Form::fed) {
    op.bindings.push_back(Binding{value.locator_, 0, 0, site.position, site.argument, form, Access::read});
  }
};
}  // namespace detail

}  // namespace cudag
