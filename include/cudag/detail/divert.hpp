#pragma once

#include <cudag/detail/runtime.hpp>

// What cudag-intercept calls. It is linked into the program, and so knows the program's own CUDA runtime.

namespace cudag::detail {

struct RuntimeLaunch {
  const void* kernel = nullptr;
  cudaError_t (*look_up)(cudaFunction_t*, const void*) = nullptr;  ///< Null if `kernel` is a `cudaKernel_t`.
  ErrorCalls errors;
  cudaLaunchConfig_t config{};
  void** arguments = nullptr;
};

/// Makes recorders prepare for `divert`.
CUDAG_API void announce_interception() noexcept;

/// Whether a recorder that is capturing this stream on this thread has taken the launch.
CUDAG_API bool divert(const RuntimeLaunch& launch) noexcept;

/// The stream is about to get an attribute, which only a real capture would give to its launches.
CUDAG_API void stop_diverting(cudaStream_t stream) noexcept;

/// The stream is about to wait for an event, which in a capture is a fork or a join.
CUDAG_API void note_wait(cudaStream_t stream) noexcept;

}  // namespace cudag::detail
