#pragma once

#include <cudag/detail/bind.hpp>

namespace cudag {

/// A `Param`, a `Pack`, a `value_at` or a buffer whose bytes are passed as they are. `exactly` makes one.
template <class Arg>
struct Exactly {
  Arg argument;
};

/// Passes the bytes of `argument` to `set_arg`, or to the launch of a `Kernel`, with no conversion. Only
/// their size is checked. A number needs this where nothing tells cudag the type of its parameter.
template <class Arg>
auto exactly(const Arg& argument) {
  if constexpr (detail::SymbolicArgument<Arg>) {
    return Exactly<Arg>{argument};
  } else {
    static_assert(detail::Plain<Arg> && !std::is_array_v<Arg>, "exactly takes a trivially copyable value");
    return detail::Untyped<Arg>{argument};
  }
}

namespace detail {

/// A locator of the same element, through which no number is converted.
CUDAG_API ResourcePtr untyped_locator(const ResourcePtr& locator);

template <class Arg>
struct Binder<Exactly<Arg>> : Binder<Arg> {
  using Resolved = Untyped<typename Binder<Arg>::Resolved>;
  static void bind(Op& op, Site site, const Exactly<Arg>& exact) {
    Binder<Arg>::bind(op, site, exact.argument);
    if constexpr (ReadAtStart<Arg>)
      op.bindings.end()[-1].source = untyped_locator(op.bindings.end()[-1].source);
  }
};

}  // namespace detail
}  // namespace cudag
