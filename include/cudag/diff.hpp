#pragma once

#include <cudag/node.hpp>
#include <string>
#include <vector>

namespace cudag {

/// One way in which two graphs differ.
struct Difference {
  enum class Kind : unsigned char { node_removed, node_added, field, edge_removed, edge_added, edge_kind };

  Kind kind = Kind::field;

  /// The node in each graph, where it has one. For an edge, the node that it leads to.
  Node before;
  Node after;

  std::string field;  ///< Such as "grid" or "argument 2". Empty unless the kind is `field`.
  std::string message;
};

/// What differs between two graphs and their bodies, with `Param`s as they are now. Nodes match as
/// in an update from another graph: by name and occurrence, and unnamed ones by creation order.
/// Edges that go or come with a node are not listed.
[[nodiscard]] CUDAG_API std::vector<Difference> diff(const GraphDef& before, const GraphDef& after);

}  // namespace cudag
