#pragma once

#include "backends/cuda/kernel_launch.hpp"
#include "kernels/builtin_arguments.hpp"
#include "kinds/feeds.hpp"

// A kernel that takes values from memory is made device-updatable, and a small kernel just before it, its
// feeder, writes them into its arguments.

namespace cudag::detail {

/// Whether `kernel` needs a feeder. A `for_each` normally reads its own count, which takes half the time of a
/// feeder. Blocks start at different times, though, so the count is fed if the kernel may overwrite it, even
/// through a pointer stored in memory.
bool needs_feeder(const Work& kernel);

/// Returns the feeder's argument for the node `target`, which runs `kernel`.
Feeds feeds_of(const Work& kernel, CUgraphDeviceNode target, int device);

/// Describes the launch of a feeder. The result points into `launch` and `feeds`.
const CUDA_KERNEL_NODE_PARAMS& describe_feeder(KernelLaunch& launch, const Feeds& feeds, int device);

/// Makes `node` device-updatable, and returns its device-side handle. The graph must not be instantiated yet.
CUgraphDeviceNode make_device_updatable(CUgraphNode node);

}  // namespace cudag::detail
