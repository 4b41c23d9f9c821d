#pragma once

#include <cuda_runtime_api.h>

#include <cudag/detail/op.hpp>

// The library links no CUDA runtime, and only the caller's copy knows its variables and its last error.

namespace cudag::detail {

/// The functions that look up a runtime's `__device__` and `__constant__` variables, or null without a
/// runtime.
struct VariableCalls {
  cudaError_t (*address)(void**, const void*) = nullptr;
  cudaError_t (*size)(std::size_t*, const void*) = nullptr;
};

/// The functions that read a runtime's last error on this thread.
struct ErrorCalls {
  cudaError_t (*peek)() = nullptr;
  cudaError_t (*take)() = nullptr;
};

#ifdef __CUDACC__
[[maybe_unused]] static VariableCalls variable_calls() noexcept {
  return {&cudaGetSymbolAddress, &cudaGetSymbolSize};
}
[[maybe_unused]] static ErrorCalls error_calls() noexcept {
  return {&cudaPeekAtLastError, &cudaGetLastError};
}
#else
// These references are weak, since a host-only program links no runtime either.
[[maybe_unused]] static cudaError_t weak_symbol_address(void**, const void*)
    __attribute__((weakref("cudaGetSymbolAddress")));
[[maybe_unused]] static cudaError_t weak_symbol_size(std::size_t*, const void*)
    __attribute__((weakref("cudaGetSymbolSize")));
[[maybe_unused]] static cudaError_t weak_peek_at_error() __attribute__((weakref("cudaPeekAtLastError")));
[[maybe_unused]] static cudaError_t weak_take_error() __attribute__((weakref("cudaGetLastError")));

[[maybe_unused]] static VariableCalls variable_calls() noexcept {
  return {&weak_symbol_address, &weak_symbol_size};
}
[[maybe_unused]] static ErrorCalls error_calls() noexcept { return {&weak_peek_at_error, &weak_take_error}; }
#endif

/// Notes that the operand at `site` may be the host address of a `__device__` or `__constant__` variable.
CUDAG_API void bind_variables(Op& op, Site site, VariableCalls calls);

}  // namespace cudag::detail
