#pragma once

#include <cudag/node_set.hpp>
#include <vector>

// Each of these looks at one graph without its bodies, and follows edges of every kind.

namespace cudag {

/// Every node after its predecessors, in creation order where the edges allow it.
[[nodiscard]] CUDAG_API std::vector<Node> topological_order(const GraphDef& graph);

/// The nodes with no predecessor, and those with no successor, in creation order.
[[nodiscard]] CUDAG_API NodeSet roots(const GraphDef& graph);
[[nodiscard]] CUDAG_API NodeSet leaves(const GraphDef& graph);

/// Whether a path of one edge or more leads from `from` to `to`.
/// Throws `Errc::destroyed_node`, or `Errc::foreign_node` if they are in different graphs.
[[nodiscard]] CUDAG_API bool reaches(const Node& from, const Node& to);

/// The nodes that reach `node`, and those that it reaches, nearest first.
[[nodiscard]] CUDAG_API NodeSet ancestors(const Node& node);
[[nodiscard]] CUDAG_API NodeSet descendants(const Node& node);

namespace detail {
/// A number below the size of the node's graph that no other node has, until the graph is edited.
CUDAG_API std::size_t dense_index(const Node& node);
}  // namespace detail

}  // namespace cudag
