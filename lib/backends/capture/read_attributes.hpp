#pragma once

#include "backends/capture/placeholders.hpp"
#include "backends/cuda/kernel_launch.hpp"

namespace cudag::detail {

/// Gives `op`, which has its kernel, all else that the driver's node says about its launch.
/// `green_context` may be null. `device` must be current.
void read_attributes(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& params, int device,
                     CUcontext green_context, const Placeholders& placeholders, Op& op);

}  // namespace cudag::detail
