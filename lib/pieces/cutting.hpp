#pragma once

#include "pieces/subgraph.hpp"

// Chooses where a graph is cut into pieces that run one after another.

namespace cudag::detail {

/// Everything before a cut ends before anything after it starts, which may order nodes that the graph does
/// not.
enum class Cuts : unsigned char {
  may_add_order,
  add_no_order,  ///< For a graph with a node that `may_meet_others`, which added order could deadlock.
};

/// Divides the nodes into groups of about `size`, each in topological order, so that no edge leads back. No
/// cut crosses an edge that is not full, or parts the users of a graph buffer or a condition. Throws
/// `Refusal` if a node `rules_out_cuts`.
std::vector<Slots> cut(const Subgraph& nodes, std::size_t size, Cuts cuts);

/// Whether a graph with this op must stay in one piece. Behind a cut, a node that waits for something outside
/// the graph could hold up the work that it waits for, and devices could not run ahead of each other. A
/// prefetch belongs before the whole launch.
bool rules_out_cuts(const Op& op) noexcept;

/// Lists the conditions of the top graph that these nodes or their bodies use, in the order of their making.
std::vector<ResourcePtr> conditions_used_by(const Graph& graph, const Slots& slots);

}  // namespace cudag::detail
