#pragma once

#include <driver_types.h>

#include <cudag/detail/bind_count.hpp>
#include <cudag/detail/mistake_names.hpp>
#include <cudag/detail/operand.hpp>

// Works out which mistake a call makes. Each function gives one of the types of mistake_names.hpp.

namespace cudag::detail {

struct NoMistake {};

template <std::size_t Position, class Arg, class Formal>
auto conversion_mistake() {
  using At = mistake::argument<Position>;
  using Pointee = std::remove_pointer_t<Resolved<Arg>>;
  if constexpr (std::is_const_v<Pointee> && std::is_convertible_v<std::remove_const_t<Pointee>*, Formal>) {
    return typename At::template is_const_and_its_parameter_is_not<Formal>{};
  } else if constexpr (Container<Arg>) {
    return typename At::template is_a_container_so_pass_a_Buffer_for<Formal>{};
  } else {
    return typename At::template does_not_convert_to_its_parameter<Formal>{};
  }
}

/// The first of the arguments `Given` that does not suit the parameters `Wanted`, or else `Otherwise`.
template <class Otherwise, class Wanted, class Given, std::size_t Position = 0>
struct ArgumentMistake {
  using type = Otherwise;
};
template <class Otherwise, class Formal, class... Rest, std::size_t Position>
struct ArgumentMistake<Otherwise, Signature<Formal, Rest...>, Parts<>, Position> {
  using type =
      mistake::wrong_number_of_arguments<mistake::it_takes<Position + 1 + sizeof...(Rest)>,
                                         typename mistake::argument<Position>::template is_missing<Formal>>;
};
template <class Otherwise, class Arg, class... Rest, std::size_t Position>
struct ArgumentMistake<Otherwise, Signature<>, Parts<Arg, Rest...>, Position> {
  using type = mistake::wrong_number_of_arguments<mistake::it_takes<Position>,
                                                  typename mistake::argument<Position>::is_one_too_many>;
};
template <class Otherwise, class Formal, class... Formals, class Arg, class... Args, std::size_t Position>
  requires converts<Arg, Formal>
struct ArgumentMistake<Otherwise, Signature<Formal, Formals...>, Parts<Arg, Args...>, Position>
    : ArgumentMistake<Otherwise, Signature<Formals...>, Parts<Args...>, Position + 1> {};
template <class Otherwise, class Formal, class... Formals, class Arg, class... Args, std::size_t Position>
  requires(!converts<Arg, Formal>)
struct ArgumentMistake<Otherwise, Signature<Formal, Formals...>, Parts<Arg, Args...>, Position> {
  using type = decltype(conversion_mistake<Position, Arg, Formal>());
};

template <class List, class... Arg>
using LaunchMistake = typename ArgumentMistake<NoMistake, List, Parts<Arg...>>::type;

template <class Lead, class List>
inline constexpr bool starts_with = false;
template <class Lead, class First, class... Rest>
inline constexpr bool starts_with<Lead, Signature<First, Rest...>> = std::is_convertible_v<Lead, First>;

/// Whether `Fn` declares its parameters, and the first `Leading` could be those that cudag supplies.
template <class Fn, std::size_t Leading, class Lead>
concept LeadsWith = requires { typename DeclaredTail<Fn, Leading>::type; } &&
                    (Leading == 0 || starts_with<Lead, typename Declared<Fn>::type>);

template <class Otherwise, std::size_t Leading, class Lead, class Fn, class... Arg>
auto call_mistake() {
  if constexpr (LeadsWith<Fn, Leading, Lead>) {
    return
        typename ArgumentMistake<Otherwise, typename DeclaredTail<Fn, Leading>::type, Parts<Arg...>>::type{};
  } else {
    return Otherwise{};
  }
}

template <std::size_t Rank, class Number, class Fn, class... Arg>
auto for_each_mistake() {
  if constexpr (!CountLike<Number>) {
    return mistake::the_count::must_be_an_integer_or_stand_for_one{};
  } else if constexpr (!std::is_class_v<Fn>) {
    return mistake::the_functor::is_a_plain_function_so_wrap_it_in_a_struct_or_lambda{};
  } else {
    return call_mistake<mistake::the_functor::must_take_its_indices_and_then_these_arguments, Rank,
                        std::size_t, Fn, Arg...>();
  }
}

template <std::size_t Rank, class Number, class Fn, class... Arg>
using ForEachMistake = decltype(for_each_mistake<Rank, Number, Fn, Arg...>());

template <class Fn, class... Arg>
using StreamMistake =
    decltype(call_mistake<mistake::the_function::must_take_a_stream_and_then_these_arguments, 1, cudaStream_t,
                          std::decay_t<Fn>, Arg...>());

template <class Fn, class... Arg>
using HostMistake =
    decltype(call_mistake<mistake::the_function::must_take_these_arguments, 0, void, Fn, Arg...>());

template <std::size_t Position, class Given>
auto operand_mistake() {
  using At = mistake::operand<Position>;
  if constexpr (std::is_pointer_v<std::remove_cvref_t<Given>>) {
    return typename At::is_a_raw_pointer_so_pass_a_Buffer_or_a_span{};
  } else if constexpr (!requires { typename TraitsOf<Given>::Element; }) {
    return typename At::must_be_a_buffer_a_span_or_a_container{};
  } else if constexpr (!std::is_trivially_copyable_v<ElementOf<Given>>) {
    return typename At::must_have_trivially_copyable_elements{};
  } else if constexpr (!Operand<Given>) {
    return typename At::is_a_temporary_that_would_be_gone_before_the_launch{};
  } else {
    return typename At::is_const_and_is_the_destination{};
  }
}

template <class Dst, class Src>
auto copy_mistake() {
  if constexpr (!Target<Dst>) {
    return operand_mistake<0, Dst>();
  } else if constexpr (!Operand<Src>) {
    return operand_mistake<1, Src>();
  } else {
    return mistake::operand<1>::must_have_the_element_type_of_the_destination<ElementOf<Dst>>{};
  }
}

template <class Dst, class Src>
using CopyMistake = decltype(copy_mistake<Dst, Src>());

template <class Dst>
auto fill_mistake() {
  if constexpr (!Target<Dst>) {
    return operand_mistake<0, Dst>();
  } else {
    return mistake::operand<1>::does_not_convert_to_the_element_type<ElementOf<Dst>>{};
  }
}

template <class Dst>
using FillMistake = decltype(fill_mistake<Dst>());

/// Accepts the name of a template or an overload set, if one of its functions takes `Arg...`.
template <class... Arg>
struct Unresolved {
  Unresolved(void (*)(Resolved<Arg>...));
};

}  // namespace cudag::detail
