#pragma once

#include <algorithm>
#include <cudag/graph_exec.hpp>
#include <limits>
#include <vector>

namespace cudag::detail {

/// From the first start to the last end of some work, in microseconds from any origin.
struct Span {
  double start = std::numeric_limits<double>::infinity();
  double end = -std::numeric_limits<double>::infinity();

  [[nodiscard]] bool empty() const noexcept { return end < start; }
  [[nodiscard]] double length() const noexcept { return empty() ? 0 : end - start; }
  void include(const Span& other) noexcept {
    start = std::min(start, other.start);
    end = std::max(end, other.end);
  }
};

/// One run of an exec node of an exec's program. An exec node in a loop has many.
struct ExecNodeRun {
  std::uint32_t exec_node;
  Span span;
};

/// Both run the work of `exec` once and time its nodes. `exec` must not be empty.
std::vector<ExecNodeRun> time_by_cupti(GraphExec& exec, const Stream& stream);
std::vector<ExecNodeRun> time_by_events(const GraphExec& exec, const Stream& stream);

}  // namespace cudag::detail
