#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>

namespace cudag::detail {

template <class... Part>
struct Parts {};

template <template <class...> class Variant, class... Alternative>
Parts<Alternative...> alternatives_of(const Variant<Alternative...>&);

/// The element types that the `==` of a container, optional, tuple or variant compares.
template <class Value>
constexpr auto compared_parts() {
  if constexpr (requires { typename Value::value_type; } &&
                (requires { typename Value::const_iterator; } || requires { typename Value::container_type; } ||
                 requires(Value& value) { value.has_value(); })) {
    return Parts<typename Value::value_type>{};
  } else if constexpr (requires { std::tuple_size<Value>::value; }) {
    return []<std::size_t... Index>(std::index_sequence<Index...>) {
      return Parts<std::tuple_element_t<Index, Value>...>{};
    }(std::make_index_sequence<std::tuple_size<Value>::value>{});
  } else if constexpr (requires(Value& value) { value.valueless_by_exception(), alternatives_of(value); }) {
    return decltype(alternatives_of(std::declval<Value&>())){};
  } else {
    return Parts<>{};
  }
}

/// Whether `==` on `Value` compiles. The standard library declares `==` even if the elements have none.
/// `Outer...` are the enclosing types, which end the recursion for a type that contains itself.
template <class Value, class... Outer>
constexpr bool is_comparable() {
  if constexpr ((std::is_same_v<Value, Outer> || ...)) {
    return true;
  } else if constexpr (std::equality_comparable<Value>) {
    return []<class... Part>(Parts<Part...>) {
      return (is_comparable<std::remove_cvref_t<Part>, Value, Outer...>() && ...);
    }(compared_parts<Value>());
  } else {
    return false;
  }
}

template <class Value>
concept ComplexLike = std::floating_point<typename Value::value_type> && requires(const Value& value) {
  value.real();
  value.imag();
};

/// Whether the `==` of `Value` is known to compare floating-point numbers.
template <class Value, class... Outer>
constexpr bool compares_floats() {
  if constexpr ((std::is_same_v<Value, Outer> || ...)) {
    return false;
  } else if constexpr (std::floating_point<Value> || ComplexLike<Value>) {
    return true;
  } else {
    return []<class... Part>(Parts<Part...>) {
      return (compares_floats<std::remove_cvref_t<Part>, Value, Outer...>() || ...);
    }(compared_parts<Value>());
  }
}

/// `a == b`, except that 0.0 differs from -0.0, also inside containers, optionals, tuples and variants.
template <class Value>
bool same_value(const Value& a, const Value& b);

/// Compares the parts of two values for which `==` holds. Returns false if the parts are not accessible.
template <class Value>
bool same_parts(const Value& a, const Value& b) {
  [[maybe_unused]] const auto each_index = []<class... Part>(Parts<Part...>) {
    return std::index_sequence_for<Part...>{};
  };
  if constexpr (std::floating_point<Value>) {
    return (__builtin_copysignl(1, a) < 0) == (__builtin_copysignl(1, b) < 0);
  } else if constexpr (ComplexLike<Value>) {
    return same_value(a.real(), b.real()) && same_value(a.imag(), b.imag());
  } else if constexpr (requires {
                         { *a.begin() } -> std::same_as<const typename Value::value_type&>;
                       }) {
    auto other = b.begin();
    for (const auto& element : a) {
      if (other == b.end() || !same_value(element, *other++)) return false;
    }
    return other == b.end();
  } else if constexpr (requires { a.has_value(), *a; }) {
    return a.has_value() == b.has_value() && (!a.has_value() || same_value(*a, *b));
  } else if constexpr (requires { a.valueless_by_exception(); }) {
    return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      return ((a.index() != Index || same_value(get<Index>(a), get<Index>(b))) && ...);
    }(each_index(compared_parts<Value>()));
  } else if constexpr (requires { get<0>(a); }) {
    return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      return (same_value(get<Index>(a), get<Index>(b)) && ...);
    }(each_index(compared_parts<Value>()));
  } else {
    return false;
  }
}

template <class Value>
bool same_value(const Value& a, const Value& b) {
  if constexpr (compares_floats<Value>()) {
    return a == b && same_parts(a, b);
  } else {
    return a == b;
  }
}

}  // namespace cudag::detail
