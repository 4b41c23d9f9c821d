#pragma once

#include <cstddef>

// An invalid call selects a deleted function, so that a `requires` expression is false for it. Compilers
// print that function's template arguments in their first error, and these types make one argument read as a
// sentence.

namespace cudag::mistake {

template <std::size_t Wanted>
struct it_takes {};
template <class Wanted, class Argument>
struct wrong_number_of_arguments {};

/// Positions count `args...` from 0, as `set_arg` does.
template <std::size_t Position>
struct argument {
  template <class Formal>
  struct is_missing {};
  struct is_one_too_many {};
  template <class Formal>
  struct does_not_convert_to_its_parameter {};
  template <class Formal>
  struct is_const_and_its_parameter_is_not {};
  template <class Formal>
  struct is_a_container_so_pass_a_Buffer_for {};
  struct must_be_trivially_copyable {};
  struct is_a_Param_or_Pack_so_use_stream_task_or_promise_passed_on {};
  struct cannot_be_value_at_or_an_index_since_only_a_kernel_reads_those {};
};

struct the_kernel {
  struct is_a_template_or_overloaded_so_name_one_instance {};
};

struct the_count {
  struct must_be_an_integer_or_stand_for_one {};
};

struct the_extents {
  struct must_be_integers_that_the_host_knows {};
};

struct the_functor {
  struct is_a_plain_function_so_wrap_it_in_a_struct_or_lambda {};
  struct must_take_its_indices_and_then_these_arguments {};
  struct is_a_lambda_that_needs_host_device_annotations {};
  struct is_a_device_lambda_so_use_device_for_each {};
  struct must_be_trivially_copyable_so_pass_buffers_as_arguments_instead_of_capturing_them {};

#ifdef __CUDACC__
  /// Calls the functor. No trait detects a host-only function, but nvcc's own error prints this caller's
  /// name.
  template <class Fn, class... Arg>
  static __device__ __forceinline__ void needs_host_device_annotations(Fn& f, Arg&... args) {
    f(args...);
  }
#endif
};

struct the_function {
  struct must_take_a_stream_and_then_these_arguments {};
  struct must_take_these_arguments {};
};

/// An operand of `copy` or `fill`.
template <std::size_t Position>
struct operand {
  struct is_a_raw_pointer_so_pass_a_Buffer_or_a_span {};
  struct must_be_a_buffer_a_span_or_a_container {};
  struct is_a_temporary_that_would_be_gone_before_the_launch {};
  struct must_have_trivially_copyable_elements {};
  struct is_const_and_is_the_destination {};
  template <class Element>
  struct must_have_the_element_type_of_the_destination {};
  template <class Element>
  struct does_not_convert_to_the_element_type {};
};

}  // namespace cudag::mistake

namespace cudag::detail {

/// Reports a mistake that a function's constraints do not cover.
template <class Mistake, class... Culprit>
void refuse_to_compile() = delete;

template <bool... Holds>
constexpr std::size_t first_true() noexcept {
  std::size_t position = 0;
  static_cast<void>(((Holds || (++position, false)) || ...));
  return position;
}

}  // namespace cudag::detail
