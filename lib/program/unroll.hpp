#pragma once

#include "graph/graph.hpp"

namespace cudag::detail {

/// What the repeat node in `slot` does, as a graph of other kinds: copies of its body, in while loops that a
/// kernel counts down. So no back end knows the kind. Equal nodes give graphs of one shape.
GraphPtr unroll(const Graph& graph, std::uint32_t slot);

}  // namespace cudag::detail
