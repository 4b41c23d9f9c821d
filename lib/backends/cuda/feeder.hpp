#pragma once

#include "backends/cuda/kernel_launch.hpp"
#include "kernels/builtin_arguments.hpp"
#include "kinds/feeds.hpp"

// A kernel that takes values from memory is made device-updatable, and a small kernel just before it, its
// feeder, writes them into its arguments.

namespace cudag::detail {

/// A `for_each` reads its count itself, which takes half the time of a feeder. But its blocks start at
/// different times, so a count that the node may overwrite, also through a pointer in memory, is fed as well.
bool needs_feeder(const Work& kernel);

/// What the feeder of `target`, which runs `kernel`, has to do.
Feeds feeds_of(const Work& kernel, CUgraphDeviceNode target, int device);

/// The launch of a feeder. It points into `launch` and `feeds`.
const CUDA_KERNEL_NODE_PARAMS& describe_feeder(KernelLaunch& launch, const Feeds& feeds, int device);

/// Gives the handle by which kernels change `node`, whose graph is not yet instantiated.
CUgraphDeviceNode make_device_updatable(CUgraphNode node);

}  // namespace cudag::detail
