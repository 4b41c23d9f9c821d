#pragma once

#include <cudag/detail/bind.hpp>

namespace cudag {

namespace detail {
/// A `Buffer`, a `GraphBuffer`, a `Param<Buffer>`, or one of them inside `reads` or `writes`.
template <class Buf>
concept BufferLike = requires { typename Binder<std::remove_cvref_t<Buf>>::Element; };
}  // namespace detail

/// A buffer, with what a node does to it. `reads` and `writes` make one.
template <class Buf>
struct Accessed {
  Buf buffer;
  detail::Access access;
};

/// Says that a node only reads `buffer`, whatever its signature allows.
template <detail::BufferLike Buf>
Accessed<Buf> reads(const Buf& buffer) {
  return {buffer, detail::Access::read};
}

/// Says that a node writes `buffer`, and may read it too.
template <detail::BufferLike Buf>
Accessed<Buf> writes(const Buf& buffer) {
  return {buffer, detail::Access::write};
}

namespace detail {
template <class Buf>
struct Binder<Accessed<Buf>> {
  using Element = typename Binder<Buf>::Element;
  using Resolved = Element*;
  static void bind(Op& op, Site site, const Accessed<Buf>& accessed) {
    Binder<Buf>::bind(op, {site.position, site.argument, accessed.access}, accessed.buffer);
  }
  // A copy or a fill knows what it does to its operands.
  static void bind_region(Op& op, Site site, const Accessed<Buf>& accessed) {
    Binder<Buf>::bind_region(op, site, accessed.buffer);
  }
};
}  // namespace detail

}  // namespace cudag
