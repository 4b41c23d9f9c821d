#pragma once

#include <cstdlib>
#include <string_view>

#include "plan/backend.hpp"

// The way into each back end, and whether to take it in checked mode.

namespace cudag::detail {

/// Applies plans through the CUDA driver.
std::unique_ptr<Backend> make_cuda_backend(Device device, const ExecOptions& options);

/// Runs plans on the CPU, one node at a time, on the thread of the stream.
std::unique_ptr<Backend> make_host_backend(const ExecOptions& options);

/// Captures the work of a task on `device`, as a graph of its own.
GraphPtr capture_task(const Op& task, int device, const ExecOptions& exec_options);

/// Whether `options` or the environment ask for checked mode.
template <class Options>
bool is_checked(const Options& options) noexcept {
  const char* value = secure_getenv("CUDAG_CHECK");
  return options.checked || (value != nullptr && *value != '\0' && std::string_view{value} != "0");
}

}  // namespace cudag::detail
