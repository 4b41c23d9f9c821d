#pragma once

#include <functional>
#include <span>

#include "capture/captured_functions.hpp"

namespace cudag::detail {

/// Calls `visit` with each word in the kernels' arguments that may be an address, and with the operands of
/// the copies and fills, in children too. The driver does not show the bodies of a conditional node. `device`
/// is current. Returns a hash of which kernels the nodes launch.
std::uint64_t for_each_native_address(std::span<const CUgraphNode> nodes, int device,
                                      CapturedFunctions& functions,
                                      const std::function<void(std::uintptr_t)>& visit);

}  // namespace cudag::detail
