#pragma once

#include <cudag/detail/extents.hpp>
#include <cudag/detail/kernel_op.hpp>

// `for_each` in two and three dimensions. Threads are assigned along the flattened index, so that narrow
// extents leave no threads idle.

namespace cudag::detail {

struct Divided {
  std::size_t quotient;
  std::size_t remainder;
};

/// A device divides 32 bits several times as fast as 64.
__host__ __device__ inline Divided divide(std::size_t i, std::size_t by) {
  const std::size_t quotient =
      (i | by) <= UINT32_MAX ? static_cast<std::uint32_t>(i) / static_cast<std::uint32_t>(by) : i / by;
  return {quotient, i - quotient * by};
}

template <class Fn, class... Formal>
void for_each_2d_on_host(const Work& work) {
  call_with(Signature<std::size_t, std::size_t, Fn, Formal...>{}, work, launch_fields_bytes,
            [](std::size_t n, std::size_t nx, Fn f, Formal... args) {
              for (std::size_t i = 0; i < n; ++i) f(i % nx, i / nx, args...);
            });
}

template <class Fn, class... Formal>
void for_each_3d_on_host(const Work& work) {
  call_with(Signature<std::size_t, std::size_t, std::size_t, Fn, Formal...>{}, work, launch_fields_bytes,
            [](std::size_t n, std::size_t nx, std::size_t ny, Fn f, Formal... args) {
              for (std::size_t i = 0; i < n; ++i) f(i % nx, i / nx % ny, i / nx / ny, args...);
            });
}

#ifdef __CUDACC__
template <class Fn, class... Formal>
__global__ void for_each_2d_kernel(std::size_t n, std::size_t nx, Fn f, Formal... args) {
  n = start_for_each(n);
#pragma unroll 1
  for (std::size_t i = first_element(); i < n; i += element_stride()) {
    const Divided row = divide(i, nx);
    mistake::the_functor::needs_host_device_annotations(f, row.remainder, row.quotient, args...);
  }
}

template <class Fn, class... Formal>
__global__ void for_each_3d_kernel(std::size_t n, std::size_t nx, std::size_t ny, Fn f, Formal... args) {
  n = start_for_each(n);
#pragma unroll 1
  for (std::size_t i = first_element(); i < n; i += element_stride()) {
    const Divided row = divide(i, nx);
    const Divided plane = divide(row.quotient, ny);
    mistake::the_functor::needs_host_device_annotations(f, row.remainder, plane.remainder, plane.quotient,
                                                        args...);
  }
}
#endif

template <std::size_t Rank, class... Rest>
using AfterExtents = std::conditional_t<Rank == 2, Signature<std::size_t, std::size_t, Rest...>,
                                        Signature<std::size_t, std::size_t, std::size_t, Rest...>>;

template <std::size_t Rank, class Forms, class Fn, class... Formal>
CompiledKernel for_each_nd_forms() {
  CompiledKernel kernel{nullptr, nullptr, AfterExtents<Rank, Fn, Formal...>::parameters, &typeid(Fn)};
  kernel.rank = Rank;
  if constexpr (!std::is_same_v<Forms, DeviceOnly> && Rank == 2) {
    kernel.host = &for_each_2d_on_host<Fn, Formal...>;
  } else if constexpr (!std::is_same_v<Forms, DeviceOnly>) {
    kernel.host = &for_each_3d_on_host<Fn, Formal...>;
  }
#ifdef __CUDACC__
  if constexpr (Rank == 2) {
    kernel.symbol = reinterpret_cast<const void*>(&for_each_2d_kernel<Fn, Formal...>);
  } else {
    kernel.symbol = reinterpret_cast<const void*>(&for_each_3d_kernel<Fn, Formal...>);
  }
  kernel.look_up = &cudaGetFuncBySymbol;
#else
  static_assert(!std::is_same_v<Forms, DeviceOnly>, "device_for_each needs a CUDA compiler");
#endif
  return kernel;
}

/// Binds `extents` as the leading arguments of a kernel whose other arguments are already bound.
CUDAG_API void bind_extents(Op& kernel, const Op& extents);

template <class Forms, class... Formal, std::size_t Rank, class Fn, class... Arg>
void write_for_each_nd(Op& op, Signature<Formal...>, const Extents<Rank>& extents, const Fn& f,
                       Arg&&... args) {
  check_for_each<Forms, Rank, Fn, Formal...>();
  using All = AfterExtents<Rank, Fn, Formal...>;
  static const Routine& routine = intern(for_each_nd_forms<Rank, Forms, Fn, Formal...>());
  op.start(NodeKind::kernel, launch_fields_bytes + All::bytes);
  op.subject = immortal(routine);
  constexpr std::size_t later = 0;
  if constexpr (Rank == 2) {
    bind_arguments(All{}, op, launch_fields_bytes, +later, +later, f, std::forward<Arg>(args)...);
  } else {
    bind_arguments(All{}, op, launch_fields_bytes, +later, +later, +later, f, std::forward<Arg>(args)...);
  }
  bind_extents(op, extents.op);
  if constexpr ((ReadAtStart<Arg> || ...)) place_feeds(op);
}

template <class Forms, class... Arg>
Op for_each_nd_op(Arg&&... args) {
  Op op;
  write_for_each_nd<Forms>(op, std::forward<Arg>(args)...);
  return op;
}

template <std::size_t Rank, class Fn, class... Arg>
using ForEachNdSignature = typename Stored<DeclaredTail<Fn, Rank>, Arg...>::type;

/// Whether `f(x, y, args...)` or `f(x, y, z, args...)` compiles.
template <class Fn, std::size_t Rank, class... Arg>
concept ElementFunctorNd =
    std::is_class_v<Fn> &&
    (is_device_lambda<Fn> ||
     (Rank == 2 && std::is_invocable_v<Fn&, std::size_t, std::size_t, Resolved<Arg>&...>) ||
     (Rank == 3 && std::is_invocable_v<Fn&, std::size_t, std::size_t, std::size_t, Resolved<Arg>&...>) ||
     TakesSpans<DeclaredTail<Fn, Rank>, Arg...>);

}  // namespace cudag::detail
