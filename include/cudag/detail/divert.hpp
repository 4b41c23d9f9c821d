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

// Each of the others comes just before the runtime's call.

/// The stream gets an attribute, which only a real capture would give to its launches.
CUDAG_API void stop_diverting(cudaStream_t stream) noexcept;
/// The program asks for the graph or the last nodes of the stream's capture.
CUDAG_API void expose_launches(cudaStream_t stream) noexcept;
/// A kernel gets an attribute.
CUDAG_API void note_function_attribute(cudaFuncAttribute attribute) noexcept;

CUDAG_API void note_record(cudaEvent_t event, cudaStream_t stream, unsigned flags) noexcept;
/// Gives the event that the stream is to wait for in the place of `event`.
CUDAG_API cudaEvent_t note_wait(cudaStream_t stream, cudaEvent_t event, unsigned flags) noexcept;
/// The host waits for the event, asks after it or destroys it.
CUDAG_API void note_host_use(cudaEvent_t event) noexcept;

/// Gives the address that a copy in `stream` is to read in the place of `source`.
CUDAG_API const void* note_copy(const void* source, std::size_t bytes, cudaStream_t stream) noexcept;

/// Launches the calls that this thread's recorders hold and that work in `stream` would follow, or all of
/// them. If that fails, their `submit` throws.
CUDAG_API void launch_pending_calls(cudaStream_t stream) noexcept;
CUDAG_API void launch_pending_calls() noexcept;

/// Whether a recorder will call `free` itself, once the step that it is capturing has been launched.
CUDAG_API bool defer_free(void* memory, cudaError_t (*free)(void*)) noexcept;

}  // namespace cudag::detail
