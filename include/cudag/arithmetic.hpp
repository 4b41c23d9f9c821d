#pragma once

#include <cudag/pack.hpp>
#include <cudag/param.hpp>

// Arithmetic with a `Param` or a `Pack` on either side gives a `Pack`, of the type and value that C++ gives.
// Where C++ gives none, at a division by zero or a signed overflow, `update` throws `Errc::bad_argument`.

namespace cudag {

namespace detail {

[[noreturn]] CUDAG_API void refuse_division_by_zero();
[[noreturn]] CUDAG_API void refuse_overflow(char operation);

template <class Term>
inline constexpr bool is_variable = false;
template <class Value>
inline constexpr bool is_variable<Param<Value>> = std::is_arithmetic_v<Value>;
template <class Value>
inline constexpr bool is_variable<Pack<Value>> = std::is_arithmetic_v<Value>;

template <class Left, class Right>
concept Terms = (is_variable<Left> && (is_variable<Right> || std::is_arithmetic_v<Right>)) ||
                (std::is_arithmetic_v<Left> && is_variable<Right>);

template <class Left, class Right>
concept IntegerTerms = Terms<Left, Right> && CountLike<Left> && CountLike<Right>;

/// `^` stands for division that rounds up.
template <char Operation>
struct Operate {
  template <class Left, class Right>
  constexpr auto operator()(Left left, Right right) const {
    using Common = decltype(left + right);
    const auto a = static_cast<Common>(left);
    const auto b = static_cast<Common>(right);
    if constexpr (std::is_integral_v<Common>) check(a, b);
    if constexpr (Operation == '+') {
      return a + b;
    } else if constexpr (Operation == '-') {
      return a - b;
    } else if constexpr (Operation == '*') {
      return a * b;
    } else if constexpr (Operation == '/') {
      return a / b;
    } else if constexpr (Operation == '%') {
      return a % b;
    } else {
      return a / b + static_cast<Common>(a % b != 0 && (a > 0) == (b > 0));
    }
  }

  template <class Common>
  static constexpr void check(Common a, Common b) {
    constexpr bool divides = Operation != '+' && Operation != '-' && Operation != '*';
    if (divides && b == 0) refuse_division_by_zero();
    if constexpr (std::is_signed_v<Common>) {
      __extension__ using Wide = __int128;
      Wide exact = a;
      if (Operation == '+') exact += b;
      if (Operation == '-') exact -= b;
      if (Operation == '*' || (divides && b == -1)) exact *= b;
      if (exact != static_cast<Common>(exact)) refuse_overflow(divides ? '/' : Operation);
    }
  }
};

struct Negate {
  template <class Value>
  auto operator()(Value value) const {
    if constexpr (std::is_integral_v<Value>) {
      return Operate<'-'>{}(Value{0}, value);
    } else {
      return -value;
    }
  }
};

}  // namespace detail

template <class Left, class Right>
  requires detail::Terms<Left, Right>
auto operator+(const Left& a, const Right& b) {
  return pack(detail::Operate<'+'>{}, a, b);
}

template <class Left, class Right>
  requires detail::Terms<Left, Right>
auto operator-(const Left& a, const Right& b) {
  return pack(detail::Operate<'-'>{}, a, b);
}

template <class Left, class Right>
  requires detail::Terms<Left, Right>
auto operator*(const Left& a, const Right& b) {
  return pack(detail::Operate<'*'>{}, a, b);
}

template <class Left, class Right>
  requires detail::Terms<Left, Right>
auto operator/(const Left& a, const Right& b) {
  return pack(detail::Operate<'/'>{}, a, b);
}

template <class Left, class Right>
  requires detail::IntegerTerms<Left, Right>
auto operator%(const Left& a, const Right& b) {
  return pack(detail::Operate<'%'>{}, a, b);
}

template <class Term>
  requires detail::is_variable<Term>
auto operator-(const Term& a) {
  return pack(detail::Negate{}, a);
}

/// `a / b`, rounded up.
template <class Left, class Right>
  requires detail::IntegerTerms<Left, Right>
auto ceil_div(const Left& a, const Right& b) {
  return pack(detail::Operate<'^'>{}, a, b);
}

}  // namespace cudag
