#pragma once

#include "backends/cuda/node_params.hpp"

namespace cudag::detail {

/// Queues a kernel, copy, fill or host call in `stream`, without a graph. Returns an object that must live
/// until the work has run, or null. The device must be current.
[[nodiscard]] std::unique_ptr<HostCall> queue_directly(const Work& work, int device, CUstream stream,
                                                       std::shared_ptr<FaultRoute> faults);

}  // namespace cudag::detail
