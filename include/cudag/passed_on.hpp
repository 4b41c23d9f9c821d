#pragma once

#include <cudag/pack.hpp>
#include <cudag/param.hpp>

namespace cudag {

/// A `Param` or a `Pack` that a captured function only passes on. `passed_on` makes one.
template <class Variable>
struct PassedOn {
  Variable variable;
};

/// Promises that the function given to `GraphDef::capture` only hands this value to kernels, copies and
/// fills: it computes nothing from it, and takes no branch on it. `capture` tests that once, by calling the
/// function with the real value and then with a placeholder, and throws `Errc::capture` if the work differs.
template <class Value>
PassedOn<Param<Value>> passed_on(const Param<Value>& param) {
  return {param};
}
template <class Value>
PassedOn<Pack<Value>> passed_on(const Pack<Value>& pack) {
  return {pack};
}

namespace detail {

template <class Variable>
struct Binder<PassedOn<Variable>> {
  using Resolved = typename Binder<Variable>::Resolved;
  static void bind(Op& op, Site site, const PassedOn<Variable>& passed) {
    Binder<Variable>::bind(op, site, passed.variable);
  }
};

template <class Arg>
inline constexpr bool is_passed_on = false;
template <class Variable>
inline constexpr bool is_passed_on<PassedOn<Variable>> = true;

/// Whether the type alone shows that `capture` can take it only inside `passed_on`. A pack's struct may be
/// made of buffers alone.
template <class Arg>
inline constexpr bool needs_passed_on = false;
template <class Value>
inline constexpr bool needs_passed_on<Param<Value>> = !std::is_pointer_v<Resolved<Param<Value>>>;
template <class Value>
inline constexpr bool needs_passed_on<Pack<Value>> = std::is_arithmetic_v<Value> || std::is_enum_v<Value>;

template <class... Arg>
concept Capturable = !(needs_passed_on<std::remove_cvref_t<Arg>> || ...);

/// Throws `Errc::capture` if an argument of `call` that is no pointer follows a `Param`, unless it is
/// `promised`.
CUDAG_API void check_passed_on(const Op& call, std::span<const bool> promised);

}  // namespace detail
}  // namespace cudag
