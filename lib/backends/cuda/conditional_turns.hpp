#pragma once

#include <span>

#include "driver/driver.hpp"

namespace cudag::detail {

/// Launches `exec`, which belongs to the current `device` and has conditional nodes on `conditional_devices`,
/// in ascending order. It starts when every such launch that came before it on those devices has ended,
/// since conditional nodes that run at once can fault the device. Without any, it is an ordinary launch.
void launch_in_turn(CUgraphExec exec, CUstream stream, int device, std::span<const int> conditional_devices);

}  // namespace cudag::detail
