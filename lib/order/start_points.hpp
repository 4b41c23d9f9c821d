#pragma once

#include "order/uses.hpp"

namespace cudag::detail {

/// Tries to prove quickly that the graph's own nodes have no conflict. Two byte ranges overlap only if one
/// contains the start of the other, so this tracks only the uses of those start points, in arrays. That takes
/// about half the instructions of `History`, which finds the conflicts if this returns false. `barriers` is
/// indexed by rank.
bool proves_by_start_points(const Graph& graph, const NumberedGraph& numbered,
                            const std::vector<bool>& barriers, std::span<const Parity> passes);

}  // namespace cudag::detail
