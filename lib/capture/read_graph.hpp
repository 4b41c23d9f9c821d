#pragma once

#include "capture/placeholders.hpp"
#include "graph/graph.hpp"
#include "order/dag.hpp"
#include "order/uses.hpp"

namespace cudag::detail {

/// Owns what the nodes that were read from one driver graph need. That includes the graph itself, since a
/// library may have tied its own resources to it.
struct NativeOwner final : CaptureOwner {
  Op arguments;
  std::shared_ptr<const void> copies;  ///< The copies of the arguments that the captured function got.
  OwnedGraph reservations;
  /// Destroyed first, since the destructor of an NCCL communicator among the arguments waits for that.
  OwnedGraph graph;
};

/// An edge of a driver graph. Its ends are positions in the list from `nodes_of`.
struct NativeEdge {
  std::uint32_t from;
  std::uint32_t to;
  EdgeKind kind;
};

std::vector<CUgraphNode> nodes_of(CUgraph graph);
std::size_t node_count_of(CUgraph graph);

/// Both take all the nodes of a graph, and throw `Errc::unsupported` for an edge of an unknown kind. `dag_of`
/// returns a sorted `Dag`.
std::vector<NativeEdge> edges_of(const std::vector<CUgraphNode>& nodes);
Dag dag_of(const std::vector<CUgraphNode>& nodes);

/// Adds the nodes and edges of `native` to `graph`, and returns the nodes. Each node holds `owner`. Throws
/// `Errc::unsupported` for what cannot be read. The device must be current.
std::vector<NodeId> read_graph(CUgraph native, int device, Placeholders& placeholders,
                               const ResourcePtr& owner, Graph& graph);

}  // namespace cudag::detail
