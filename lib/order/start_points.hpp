#pragma once

#include "order/uses.hpp"

namespace cudag::detail {

/// Whether it is sure that the graph's own nodes have no conflict. Two ranges of bytes overlap only if one
/// holds the start of the other, so this follows the uses of those starts alone, in arrays. That takes about
/// half the instructions of `History`, which finds the conflicts where this fails. `barriers` is by
/// rank.
bool proves_by_start_points(const Graph& graph, const NumberedGraph& numbered,
                            const std::vector<bool>& barriers, std::span<const Parity> passes);

}  // namespace cudag::detail
