#pragma once

#include <cudag/detail/op.hpp>

#include "driver/driver.hpp"

namespace cudag::detail {

/// The kernel of a `Module` that the driver's `function` is, which keeps that module loaded, or null if
/// somebody else loaded it. Its device must be current.
ResourcePtr module_kernel(CUfunction function);

}  // namespace cudag::detail
