#pragma once

#include "pieces/subgraph.hpp"

// Where a graph is cut into pieces that run one after another.

namespace cudag::detail {

/// A cut makes all that is before it end before anything after it starts.
enum class Cuts : unsigned char {
  may_add_order,
  add_no_order,  ///< For a graph with a node that `may_meet_others`, which added order could deadlock.
};

/// Divides the nodes into groups of about `size`, each in topological order, so that no edge leads back. No
/// cut crosses an edge that is not full, or parts the users of a graph buffer or a condition. Throws
/// `Refusal` if a node `rules_out_cuts`.
std::vector<Slots> cut(const Subgraph& nodes, std::size_t size, Cuts cuts);

/// Across a cut, a node that waits for something outside the graph could
/// hold up the very work that it waits for, and devices could no longer run ahead of each other. A prefetch
/// belongs before the whole launch.
bool rules_out_cuts(const Op& op) noexcept;

/// The conditions of the graph itself that these nodes or their bodies use, in the order of their making.
std::vector<ResourcePtr> conditions_used_by(const Graph& graph, const Slots& slots);

}  // namespace cudag::detail
