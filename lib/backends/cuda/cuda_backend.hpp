#pragma once

#include "plan/backend.hpp"

namespace cudag::detail {

/// Applies plans through the CUDA driver.
std::unique_ptr<Backend> make_cuda_backend(Device device, const ExecOptions& options);

}  // namespace cudag::detail
