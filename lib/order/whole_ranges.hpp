#pragma once

#include "order/uses.hpp"

namespace cudag::detail {

/// Tries to prove that a graph's own nodes have no hazard, for the usual case in which any two uses have the
/// same bytes or share none. A hash table then serves in place of `History`, in about half the time for the
/// whole check. False says nothing. `numbered` is sorted, and `barriers` goes by rank.
bool proves_by_whole_ranges(const Graph& graph, const NumberedGraph& numbered,
                            const std::vector<bool>& barriers, std::span<const Parity> passes);

}  // namespace cudag::detail
