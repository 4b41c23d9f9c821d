#pragma once

#include <cudag/detail/bind.hpp>
#include <cudag/detail/count.hpp>

namespace cudag::detail {

/// An integer, or a symbolic argument that resolves to an integer.
template <class Number>
concept CountLike = std::integral<Resolved<Number>>;

/// A count whose value the host knows at each update.
template <class Number>
concept HostCount = CountLike<Number> && !ReadAtStart<Number>;

[[noreturn]] CUDAG_API void refuse_huge_count(std::size_t count);

struct CheckedCount {
  std::size_t operator()(Count count) const {
    if (count.value >= locator_bit) refuse_huge_count(count.value);
    return count.value;
  }
};

/// How a binding converts the integer from its source. A pack could convert it too, but each pack that an
/// update evaluates adds about a third to the cost of setting the node.
enum class Reading : unsigned char {
  count = 1,  ///< The integer becomes a `std::size_t`.
  threads,    ///< The integer is a thread count, and sets the grid of the bound `LaunchFields`.
};

constexpr std::size_t reading(Reading way, NumberType type) noexcept {
  return std::size_t{static_cast<unsigned char>(way)} << 8U | static_cast<unsigned char>(type);
}

/// Binds `n` as a checked `std::size_t` without a `Reading`, as an argument of a pack requires.
template <HostCount Number>
void bind_size(Op& op, Site site, const Number& n) {
  if constexpr (SymbolicArgument<Number>) {
    bind_value(op, site, make_pack<std::size_t>(Signature<Resolved<Number>>{}, CheckedCount{}, n));
  } else {
    store(op.fields.data() + site.position, CheckedCount{}(n));
  }
}

template <class Number>
void bind_count(Op& op, Site site, const Number& n) {
  if constexpr (ReadAtStart<Number>) {
    Binder<Number>::bind(op, site, n, Binding::Form::value);
  } else if constexpr (SymbolicArgument<Number> && number_type<Resolved<Number>>() != NumberType::other) {
    Binder<Number>::bind(op, site, n);
    (op.bindings.end() - 1)->offset = reading(Reading::count, number_type<Resolved<Number>>());
  } else {
    bind_size(op, site, n);
  }
}

/// Returns an op whose only argument is the count `n`.
template <class Number>
Op count_op(const Number& n) {
  Op op{NodeKind::empty, sizeof(std::size_t)};
  bind_count(op, {0, 0}, n);
  return op;
}

}  // namespace cudag::detail
