#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

namespace cudag::detail {

template <class... Part>
struct Parts {};

template <template <class...> class Variant, class... Alternative>
Parts<Alternative...> alternatives_of(const Variant<Alternative...>&);

/// What the `==` of a container, optional, tuple or variant compares in its turn.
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

/// Whether `==` on `Value` compiles. The standard library declares it whether or not the elements have one.
/// `Outer...` are the types around it, at which a type that contains itself ends.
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

}  // namespace cudag::detail
