#pragma once

#include <cudag/detail/runtime.hpp>
#include <optional>

// The hooks that cudag-intercept calls. That library is linked into the program, and so uses the program's
// own CUDA runtime.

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

// Each hook below is called just before the runtime's own function.

/// Called when the stream gets an attribute, which only ordinary stream capture would apply to its launches.
CUDAG_API void stop_diverting(cudaStream_t stream) noexcept;
/// Called when the program asks for the graph of the stream's capture, or for its last nodes.
CUDAG_API void note_capture_query(cudaStream_t stream, bool for_last_nodes) noexcept;
enum class GraphUse : unsigned char { retains_object, counts_nodes, reads };
/// Called when the program passes a graph, which may be that of a capture, to the runtime.
CUDAG_API void note_graph_use(cudaGraph_t graph, GraphUse use) noexcept;
/// Called when the program sets an attribute of a kernel.
CUDAG_API void note_function_attribute(cudaFuncAttribute attribute, int value) noexcept;

CUDAG_API void note_record(cudaEvent_t event, cudaStream_t stream, unsigned flags) noexcept;
/// Returns the event that the stream must wait for instead of `event`.
CUDAG_API cudaEvent_t note_wait(cudaStream_t stream, cudaEvent_t event, unsigned flags) noexcept;
/// Called when the host waits for the event, queries it or destroys it.
CUDAG_API void note_host_use(cudaEvent_t event) noexcept;

/// Returns the address that a copy in `stream` must read instead of `source`.
CUDAG_API const void* note_copy(const void* source, std::size_t bytes, cudaStream_t stream) noexcept;

/// Launches the pending calls of this thread's recorders that work in `stream` would follow. If a launch
/// fails, that recorder's `submit` throws.
CUDAG_API void launch_pending_calls(cudaStream_t stream) noexcept;
/// Called when the host waits for a stream or queries it. Without a stream, it waits for the device.
CUDAG_API void note_host_wait(std::optional<cudaStream_t> stream) noexcept;
/// Called when the program allocates memory other than in stream order.
CUDAG_API void note_allocation() noexcept;

/// The stream is about to be destroyed, so recorders must finish with its handle.
CUDAG_API void note_stream_destruction(cudaStream_t stream) noexcept;

/// Whether a recorder will call `free` itself, once the step that it is capturing has been launched.
CUDAG_API bool defer_free(void* memory, cudaError_t (*free)(void*)) noexcept;

}  // namespace cudag::detail
