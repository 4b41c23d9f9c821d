#pragma once

#include "capture/placeholders.hpp"
#include "graph/graph.hpp"
#include "order/dag.hpp"
#include "order/uses.hpp"

namespace cudag::detail {

/// What the nodes from one driver graph need to stay alive. A library may have tied resources of
/// its own to that graph.
struct NativeOwner final : CaptureOwner {
  Op arguments;
  std::shared_ptr<const void> copies;  ///< Those that the captured function got of them.
  OwnedGraph reservations;
  /// Destroyed first: an NCCL communicator among the arguments waits for that when it goes.
  OwnedGraph graph;
};

/// Its ends are positions in the list of the driver's nodes.
struct NativeEdge {
  std::uint32_t from;
  std::uint32_t to;
  EdgeKind kind;
};

std::vector<CUgraphNode> nodes_of(CUgraph graph);

/// Both throw `Errc::unsupported` for an edge of an unknown kind. The second is sorted.
std::vector<NativeEdge> edges_of(CUgraph graph, const std::vector<CUgraphNode>& nodes);
Dag dag_of(CUgraph graph, const std::vector<CUgraphNode>& nodes);

/// Adds the nodes and edges of `native` to `graph`, and gives the nodes. Each holds `owner`.
/// Throws `Errc::unsupported` for what cannot be read. The device must be current.
std::vector<NodeId> read_graph(CUgraph native, int device, Placeholders& placeholders,
                               const ResourcePtr& owner, Graph& graph);

}  // namespace cudag::detail
