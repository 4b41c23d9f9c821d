#pragma once

#include "backends/capture/placeholders.hpp"
#include "graph/graph.hpp"

namespace cudag::detail {

/// What the nodes from one driver graph need to stay alive. A library may have tied resources of
/// its own to that graph.
struct NativeOwner final : Resource {
  OwnedGraph reservations;
  OwnedGraph graph;
  Op arguments;
};

/// Adds the nodes and edges of `native` to `graph`, and gives the nodes. Each holds `owner`.
/// Throws `Errc::unsupported` for what cannot be read. The device must be current.
std::vector<NodeId> read_graph(CUgraph native, int device, Placeholders& placeholders,
                               const ResourcePtr& owner, Graph& graph);

}  // namespace cudag::detail
