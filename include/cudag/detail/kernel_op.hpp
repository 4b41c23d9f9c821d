#pragma once

#include <cuda_runtime_api.h>

#include <cudag/detail/mistakes.hpp>
#include <cudag/launch_config.hpp>
#include <string_view>

namespace cudag::detail {

/// The bytes of a kernel node's fields that come before its arguments.
inline constexpr std::uint32_t launch_fields_bytes = 36;

/// Up to this many blocks, a `for_each` kernel lets the next kernel launch early. With more, waiting blocks
/// displace working ones and the chain gets slower.
inline constexpr unsigned early_start_blocks = 512;

/// The threads in a block of a `for_each`, unless `set_config` gives it another.
inline constexpr unsigned for_each_block = 256;

/// A flag in the count of a `for_each` kernel. The flag keeps the next kernel from launching early, where
/// that kernel would fill the device.
inline constexpr std::size_t trigger_at_end = std::size_t{1} << 63U;

/// A kernel that was compiled into the program.
struct CompiledKernel {
  const void* symbol = nullptr;  ///< Null if there is no device code.
  /// Only the caller's copy of the CUDA runtime knows the symbol, so the caller supplies the look-up.
  cudaError_t (*look_up)(cudaFunction_t*, const void*) = nullptr;
  std::span<const Parameter> parameters;
  const std::type_info* functor = nullptr;  ///< Set for `for_each`.
  void (*host)(const Work&) = nullptr;      ///< Null if there is no host code.
  std::uint32_t rank = 1;                   ///< How many indices the functor takes.
};

/// Returns the unique routine for `kernel`, which lives as long as the process.
CUDAG_API const Routine& intern(const CompiledKernel& kernel);

template <class... Formal>
const Routine& routine_of(void (*kernel)(Formal...)) {
  return intern(
      {reinterpret_cast<const void*>(kernel), &cudaGetFuncBySymbol, Signature<Formal...>::parameters});
}

template <class... Formal>
constexpr auto check_kernel_parameters() {
  if constexpr (!(DeviceValue<Formal> && ...))
    refuse_to_compile<
        typename mistake::argument<first_true<!DeviceValue<Formal>...>()>::must_be_trivially_copyable>();
}

/// Turns a blank op into a kernel op that lacks only its launch configuration. Like the other `write_`
/// functions, this allocates nothing if the op already has the capacity.
template <class... Formal, class... Arg>
void write_kernel(Op& op, void (*kernel)(Formal...), Arg&&... args) {
  check_kernel_parameters<Formal...>();
  op.start(NodeKind::kernel, launch_fields_bytes + Signature<Formal...>::bytes);
  op.subject = immortal(routine_of(kernel));
  bind_arguments(Signature<Formal...>{}, op, launch_fields_bytes, std::forward<Arg>(args)...);
  if constexpr ((ReadAtStart<Arg> || ...)) place_feeds(op);
}

template <class... Formal, class... Arg>
Op kernel_op(void (*kernel)(Formal...), Arg&&... args) {
  Op op;
  write_kernel(op, kernel, std::forward<Arg>(args)...);
  return op;
}

template <class Fn, class... Formal>
void for_each_on_host(const Work& work) {
  call_with(Signature<std::size_t, Fn, Formal...>{}, work, launch_fields_bytes,
            [](std::size_t n, Fn f, Formal... args) {
              for (std::size_t i = 0, end = count_now(n); i < end; ++i) f(i, args...);
            });
}

// The tags keep apart the instantiations that different compilers make of one template.
struct HostOnly {};
struct HostAndDevice {};
struct DeviceOnly {};

#ifdef __CUDACC__
using ForEachForms = HostAndDevice;

/// Waits for the preceding kernel, and returns the count without its flag.
__device__ inline std::size_t start_for_each(std::size_t n) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  // Both calls do nothing unless the node has a programmatic edge. If the trigger came before the wait, a
  // whole chain of kernels would become resident and wait on the device.
  cudaGridDependencySynchronize();
  if (gridDim.x <= early_start_blocks && n < trigger_at_end) cudaTriggerProgrammaticLaunchCompletion();
  n &= ~trigger_at_end;
#endif
  return n;
}

__device__ inline std::size_t first_element() { return std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline std::size_t element_stride() { return std::size_t{gridDim.x} * blockDim.x; }

/// Returns `n`, or if `n` is a locator, the count that the preceding kernel has stored at that location.
__device__ inline std::size_t read_count(std::size_t n) {
  if (__builtin_expect((n & locator_bit) == 0, 1)) return n;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
  return (n & trigger_at_end) | count_now(n & ~trigger_at_end);
}

template <class Fn, class... Formal>
__global__ void for_each_kernel(std::size_t n, Fn f, Formal... args) {
  // The code before the wait overlaps the preceding kernel.
  const std::size_t stride = element_stride();
  std::size_t i = first_element();
  n = start_for_each(read_count(n));
// Unrolling would cost a 64-bit division, for a loop that seldom has a second pass.
#pragma unroll 1
  for (; i < n; i += stride) mistake::the_functor::needs_host_device_annotations(f, i, args...);
}

/// The `for_each` kernel for a count that only the device knows. The grid cannot grow with the count, so each
/// thread has many elements. A thread takes two at a fixed distance, so that the compiler can issue their
/// loads together.
template <class Fn, class... Formal>
__global__ void for_each_live_kernel(std::size_t n, Fn f, Formal... args) {
  const auto visit = [&](std::size_t i) {
    mistake::the_functor::needs_host_device_annotations(f, i, args...);
  };
  const std::size_t stride = element_stride();
  const std::size_t first = first_element();
  const std::size_t pair = first + std::size_t{blockIdx.x} * for_each_block;
  n = start_for_each(read_count(n));
  std::size_t done = 0;
#pragma unroll 1
  for (; n - done >= 2 * stride && blockDim.x == for_each_block; done += 2 * stride) {
    visit(done + pair);
    visit(done + pair + for_each_block);
  }
#pragma unroll 1
  for (std::size_t i = done + first; i < n; i += stride) visit(i);
}
#else
using ForEachForms = HostOnly;
#endif

template <class Forms, bool CountInMemory, class Fn, class... Formal>
CompiledKernel for_each_forms() {
  CompiledKernel kernel{nullptr, nullptr, Signature<std::size_t, Fn, Formal...>::parameters, &typeid(Fn)};
  if constexpr (!std::is_same_v<Forms, DeviceOnly>) kernel.host = &for_each_on_host<Fn, Formal...>;
#ifdef __CUDACC__
  if constexpr (CountInMemory) {
    kernel.symbol = reinterpret_cast<const void*>(&for_each_live_kernel<Fn, Formal...>);
  } else {
    kernel.symbol = reinterpret_cast<const void*>(&for_each_kernel<Fn, Formal...>);
  }
  kernel.look_up = &cudaGetFuncBySymbol;
#else
  static_assert(!std::is_same_v<Forms, DeviceOnly>, "device_for_each needs a CUDA compiler");
#endif
  return kernel;
}

/// Whether nvcc treats `Fn` as a host-only lambda. nvcc has no trait for that, so this inspects the type's
/// name.
template <class Fn>
constexpr bool is_host_lambda() {
#ifdef __NVCC__
  return !is_host_device_lambda<Fn> && !is_device_lambda<Fn> &&
         std::string_view{__PRETTY_FUNCTION__}.find("[with Fn = lambda [") != std::string_view::npos;
#else
  return false;
#endif
}

/// Whether `Fn` declares parameters that `Formal...` do not match, even allowing for default arguments.
template <std::size_t Rank, class Fn, class... Formal>
concept MisfitFunctor =
    requires { typename DeclaredTail<Fn, Rank>::type; } &&
    !accepts<typename DeclaredTail<Fn, Rank>::type, Formal...> &&
    !(Rank == 1 && std::is_invocable_v<Fn&, std::size_t&, Formal&...>) &&
    !(Rank == 2 && std::is_invocable_v<Fn&, std::size_t, std::size_t, Formal&...>) &&
    !(Rank == 3 && std::is_invocable_v<Fn&, std::size_t, std::size_t, std::size_t, Formal&...>);

template <class Forms, std::size_t Rank, class Fn, class... Formal>
constexpr auto check_for_each() {
  using Functor = mistake::the_functor;
  if constexpr (is_host_lambda<Fn>()) {
    refuse_to_compile<Functor::is_a_lambda_that_needs_host_device_annotations, Fn>();
  } else if constexpr (is_device_lambda<Fn> && !std::is_same_v<Forms, DeviceOnly>) {
    refuse_to_compile<Functor::is_a_device_lambda_so_use_device_for_each, Fn>();
  } else if constexpr (MisfitFunctor<Rank, Fn, Formal...>) {
    refuse_to_compile<ForEachMistake<Rank, int, Fn, Formal...>>();
  } else if constexpr (!DeviceValue<Fn>) {
    refuse_to_compile<
        Functor::must_be_trivially_copyable_so_pass_buffers_as_arguments_instead_of_capturing_them, Fn>();
  } else {
    check_kernel_parameters<Formal...>();
  }
}

template <class Forms, bool CountInMemory, class Fn, class... Formal>
const Routine& for_each_routine() {
  static const Routine& routine = intern(for_each_forms<Forms, CountInMemory, Fn, Formal...>());
  return routine;
}

template <class Forms, class... Formal, class Number, class Fn, class... Arg>
void write_for_each(Op& op, Signature<Formal...>, const Number& n, const Fn& f, Arg&&... args) {
  check_for_each<Forms, 1, Fn, Formal...>();
  using All = Signature<std::size_t, Fn, Formal...>;
  const Routine& routine = for_each_routine<Forms, ReadAtStart<Number>, Fn, Formal...>();
  op.start(NodeKind::kernel, launch_fields_bytes + All::bytes);
  op.subject = immortal(routine);
  bind_arguments(All{}, op, launch_fields_bytes, std::size_t{0}, f, std::forward<Arg>(args)...);
  bind_count(op, {launch_fields_bytes, 0}, n);
  if constexpr ((ReadAtStart<Arg> || ...)) place_feeds(op);
}

template <class Forms, class... Arg>
Op for_each_op(Arg&&... args) {
  Op op;
  write_for_each<Forms>(op, std::forward<Arg>(args)...);
  return op;
}

template <class Fn, class... Arg>
using ForEachSignature = typename Stored<DeclaredTail<Fn>, Arg...>::type;

/// Whether `f(i, args...)` compiles. Host code cannot ask that of a device lambda.
template <class Fn, class... Arg>
concept ElementFunctor = std::is_class_v<Fn> &&
                         (is_device_lambda<Fn> || std::is_invocable_v<Fn&, std::size_t, Resolved<Arg>&...> ||
                          TakesSpans<DeclaredTail<Fn>, Arg...>);

}  // namespace cudag::detail
