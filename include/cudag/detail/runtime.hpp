#pragma once

#include <cuda_runtime_api.h>

#include <cudag/detail/op.hpp>

// The library links no CUDA runtime, and only the caller's copy knows its variables and its last error.
// The references are weak, so that a program for the host alone needs no runtime either.

namespace cudag::detail {

[[maybe_unused]] static cudaError_t weak_symbol_address(void**, const void*)
    __attribute__((weakref("cudaGetSymbolAddress")));
[[maybe_unused]] static cudaError_t weak_symbol_size(std::size_t*, const void*)
    __attribute__((weakref("cudaGetSymbolSize")));
[[maybe_unused]] static cudaError_t weak_peek_at_error() __attribute__((weakref("cudaPeekAtLastError")));
[[maybe_unused]] static cudaError_t weak_take_error() __attribute__((weakref("cudaGetLastError")));

/// How to ask one runtime for its `__device__` and `__constant__` variables. Null without a runtime.
struct VariableCalls {
  cudaError_t (*address)(void**, const void*) = nullptr;
  cudaError_t (*size)(std::size_t*, const void*) = nullptr;
};

/// The same for its last error on this thread.
struct ErrorCalls {
  cudaError_t (*peek)() = nullptr;
  cudaError_t (*take)() = nullptr;
};

/// Notes that the operand at `site` may be the host's stand-in for a variable on the device.
CUDAG_API void bind_variables(Op& op, Site site, VariableCalls calls);

}  // namespace cudag::detail
