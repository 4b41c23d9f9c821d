#pragma once

#include "program/backend.hpp"

// The way into each back end.

namespace cudag::detail {

/// Applies plans through the CUDA driver.
std::unique_ptr<Backend> make_cuda_backend(Device device, const ExecOptions& options);

/// Runs plans on the CPU, one node at a time, on the thread of the stream.
std::unique_ptr<Backend> make_host_backend(const ExecOptions& options);

}  // namespace cudag::detail
