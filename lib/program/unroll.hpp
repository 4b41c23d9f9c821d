#pragma once

#include "graph/graph.hpp"

namespace cudag::detail {

/// Expresses the repeat node in `slot` as copies of its body, inside while loops that a kernel counts down.
/// So no back end needs to know repeat nodes. Equal nodes give graphs of the same topology.
GraphPtr unroll(const Graph& graph, std::uint32_t slot);

}  // namespace cudag::detail
