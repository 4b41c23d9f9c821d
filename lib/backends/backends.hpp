#pragma once

#include "program/backend.hpp"

// The factory functions of the back ends.

namespace cudag::detail {

/// Creates a back end that runs programs through the CUDA driver.
std::unique_ptr<Backend> make_cuda_backend(Device device, const ExecOptions& options);

/// Creates a back end that runs programs on the CPU, one node at a time, on the stream's thread.
std::unique_ptr<Backend> make_host_backend(const ExecOptions& options);

}  // namespace cudag::detail
