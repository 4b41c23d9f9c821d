#pragma once

#include <cudag/detail/bind.hpp>
#include <cudag/detail/count.hpp>

namespace cudag::detail {

/// An integer, or something that stands for one.
template <class Number>
concept CountLike = std::integral<Resolved<Number>>;

/// One that the host knows at each update.
template <class Number>
concept HostCount = CountLike<Number> && !ReadAtStart<Number>;

[[noreturn]] CUDAG_API void refuse_huge_count(std::size_t count);

struct CheckedCount {
  std::size_t operator()(Count count) const {
    if (count.value >= locator_bit) refuse_huge_count(count.value);
    return count.value;
  }
};

/// What a binding makes of the integer that its source gives. A pack could do the same, but each that an
/// update has to evaluate adds about a third to the cost of setting the node.
enum class Reading : unsigned char {
  count = 1,  ///< A `std::size_t`.
  threads,    ///< The grid for that many, in the `LaunchFields` that it is bound to.
};

constexpr std::size_t reading(Reading way, NumberType type) noexcept {
  return std::size_t{static_cast<unsigned char>(way)} << 8U | static_cast<unsigned char>(type);
}

/// For an argument of a pack.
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

/// A count by itself, as the one argument of an op.
template <class Number>
Op count_op(const Number& n) {
  Op op{NodeKind::empty, sizeof(std::size_t)};
  bind_count(op, {0, 0}, n);
  return op;
}

}  // namespace cudag::detail
