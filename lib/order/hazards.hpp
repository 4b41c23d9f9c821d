#pragma once

#include "graph/graph.hpp"

namespace cudag::detail {

/// Whether the nodes in these slots have the same `CaptureOwner`.
bool of_one_capture(const Graph& graph, std::uint32_t first, std::uint32_t second) noexcept;

/// As `refuse_hazards`, for the nodes of `graph` against each other. `graph` is `top` or a body in it.
/// Returns, by slot, the barriers: the nodes that are ordered with every other.
std::vector<bool> refuse_own_hazards(const Graph& top, const Graph& graph);

}  // namespace cudag::detail
