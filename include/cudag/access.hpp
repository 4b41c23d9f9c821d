#pragma once

#include <cudag/detail/bind.hpp>

namespace cudag {

namespace detail {
/// A `Buffer`, a `GraphBuffer`, a `Param<Buffer>`, or one of them inside `reads`, `writes` or `concurrent`.
template <class Buf>
concept BufferLike = requires { typename Binder<std::remove_cvref_t<Buf>>::Element; };
}  // namespace detail

/// A buffer, with what a node does to it. `reads`, `writes` and `concurrent` make one.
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

/// Says that a node may run beside others that take `buffer` in this way, as for atomics, flags and disjoint
/// parts. The access conflicts with reads and writes, and not with another `concurrent`.
template <detail::BufferLike Buf>
Accessed<Buf> concurrent(const Buf& buffer) {
  return {buffer, detail::Access::concurrent};
}

namespace detail {
template <class Buf>
struct Binder<Accessed<Buf>> {
  using Element = typename Binder<Buf>::Element;
  using Resolved = Element*;
  static void bind(Op& op, Site site, const Accessed<Buf>& accessed) {
    Binder<Buf>::bind(op, {site.position, site.argument, accessed.access}, accessed.buffer);
  }
  // A copy or a fill knows whether it reads or writes an operand.
  static void bind_region(Op& op, Site site, const Accessed<Buf>& accessed) {
    if (accessed.access == Access::concurrent) site.access = Access::concurrent;
    Binder<Buf>::bind_region(op, site, accessed.buffer);
  }
};
}  // namespace detail

}  // namespace cudag
