#pragma once

#include <span>

#include "driver/driver.hpp"

namespace cudag::detail {

/// Launches `exec`, which belongs to the current `device` and has conditional nodes on `conditional_devices`,
/// given in ascending order. The launch waits for every earlier launch with conditional nodes on those
/// devices, since concurrent conditional nodes can fault the device. With an empty list, this is an ordinary
/// launch.
void launch_in_turn(CUgraphExec exec, CUstream stream, int device, std::span<const int> conditional_devices);

}  // namespace cudag::detail
