#pragma once

#include "plan/backend.hpp"

namespace cudag::detail {

/// Runs plans on the CPU, one node at a time, on the thread of the stream.
std::unique_ptr<Backend> make_host_backend(const ExecOptions& options);

}  // namespace cudag::detail
