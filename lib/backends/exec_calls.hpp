#pragma once

#include "driver/driver.hpp"

// compute-sanitizer deadlocks if one thread destroys an exec while another launches one that the device
// could launch, and the release thread destroys execs at any time. Under that tool, these take turns.

namespace cudag::detail {

[[nodiscard]] CUresult launch_exec(CUgraphExec exec, CUstream stream);
void upload_exec(CUgraphExec exec, CUstream stream);
void destroy_exec(CUgraphExec exec);

}  // namespace cudag::detail
