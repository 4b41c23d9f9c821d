#pragma once

#include "backends/cuda/node_params.hpp"

namespace cudag::detail {

/// Queues a kernel, copy, fill or host call in `stream`, without a graph. Returns an object that must live
/// until the work has run, or null. The device must be current.
std::unique_ptr<HostCall> queue_directly(const Work& work, int device, CUstream stream,
                                         std::shared_ptr<FaultRoute> faults);

/// Launches a kernel. `overlaps` makes it a programmatic dependent launch.
void queue_kernel(const CUDA_KERNEL_NODE_PARAMS& launch, std::vector<cudaLaunchAttribute> attributes,
                  bool overlaps, CUstream stream);

/// Whether a kernel has `LaunchConfig::programmatic`, and can safely start early after any other in a stream.
bool may_overlap_in_stream(const Work& kernel, const LoadedFunction& function) noexcept;

}  // namespace cudag::detail
