#pragma once

#include <cudag/update.hpp>

#include "graph/graph.hpp"

namespace cudag::detail {

/// Captures the work of a task on `device`, as a graph of its own.
GraphPtr capture_task(const Op& task, int device, const ExecOptions& exec_options);

}  // namespace cudag::detail
