#pragma once

#include <cudag/detail/op.hpp>

#include "driver/driver.hpp"

namespace cudag::detail {

/// If `function` belongs to a `Module`, returns its kernel, which keeps the module loaded. Returns null if
/// other code loaded the function. The function's device must be current.
ResourcePtr module_kernel(CUfunction function);

}  // namespace cudag::detail
