#include "capture/read_graph.hpp"

#include <algorithm>
#include <cudag/graph_def.hpp>
#include <numeric>

#include "capture/read_node.hpp"
#include "graph/algorithms.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

EdgeKind kind_of(const CUgraphEdgeData& data) {
  const bool programmatic = data.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  if (data.to_port == 0 && (programmatic || data.type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT) &&
      std::ranges::all_of(data.reserved, [](unsigned char byte) { return byte == 0; })) {
    // A programmatic edge from a kernel's end orders no more than a full one.
    if (data.from_port == CU_GRAPH_KERNEL_NODE_PORT_DEFAULT) return EdgeKind::full;
    if (data.from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC) return EdgeKind::programmatic;
    if (data.from_port == CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER)
      return programmatic ? EdgeKind::programmatic_on_launch : EdgeKind::launch_completion;
  }
  fail(Errc::unsupported, "the graph has an edge of type ", data.type, " from port ", data.from_port,
       " to port ", data.to_port, ", which cudag does not know");
}

/// Returns a topological order. An allocation must be read before its uses, and a later one may
/// reuse its address.
std::vector<std::uint32_t> reading_order(std::uint32_t count, const std::vector<NativeEdge>& edges) {
  if (std::ranges::all_of(edges, [](const NativeEdge& edge) { return edge.from < edge.to; })) {
    std::vector<std::uint32_t> order(count);
    std::iota(order.begin(), order.end(), 0U);
    return order;
  }
  std::vector<std::pair<std::uint32_t, std::uint32_t>> pairs;
  pairs.reserve(edges.size());
  for (const NativeEdge& edge : edges) pairs.emplace_back(edge.from, edge.to);
  return sort_topologically(count, std::move(pairs));
}

std::vector<NodeId> read_into(CUgraph native, NodeReader& reader, const ResourcePtr& owner, Graph& graph,
                              std::size_t depth) {
  if (depth > max_depth)
    fail(Errc::unsupported, "the graph's children nest deeper than the limit of ", max_depth);
  const std::vector<CUgraphNode> nodes = nodes_of(native);
  const std::vector<NativeEdge> edges = edges_of(nodes);
  std::vector<NodeId> added;
  added.reserve(nodes.size());
  // A batch of memory operations becomes a chain, so a driver node has a first and a last slot.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> slots(nodes.size(), {none, none});
  std::vector<Op> ops;
  for (const std::uint32_t index : reading_order(static_cast<std::uint32_t>(nodes.size()), edges)) {
    ops.clear();
    std::vector<GraphPtr> bodies;
    if (CUgraph child = reader.read(nodes[index], ops)) {
      read_into(child, reader, owner, *bodies.emplace_back(std::make_shared<Graph>()), depth + 1);
    }
    auto& [first, last] = slots[index];
    for (Op& op : ops) {
      op.bindings.push_back({owner});
      const NodeId id = added.emplace_back(graph.add(std::move(op), std::exchange(bodies, {})));
      if (graph[id.slot].op.kind == NodeKind::alloc) {
        // The reader made the symbol, and nothing else has seen it.
        const_cast<Allocation&>(as<Allocation>(graph[id.slot].op.subject)).node = {graph.weak_from_this(),
                                                                                   id};
      }
      if (last != none) graph.connect(last, id.slot);
      if (first == none) first = id.slot;
      last = id.slot;
    }
  }
  for (const NativeEdge& edge : edges)
    graph.connect(slots[edge.from].second, slots[edge.to].first, edge.kind);
  return added;
}

}  // namespace

std::size_t node_count_of(CUgraph graph) {
  std::size_t count = 0;
  cu::GraphGetNodes(graph, nullptr, &count);
  return count;
}

std::vector<CUgraphNode> nodes_of(CUgraph graph) {
  std::size_t count = node_count_of(graph);
  std::vector<CUgraphNode> nodes(count);
  if (count > 0) cu::GraphGetNodes(graph, nodes.data(), &count);
  return nodes;
}

std::vector<NativeEdge> edges_of(const std::vector<CUgraphNode>& nodes) {
  std::unordered_map<CUgraphNode, std::uint32_t> index;
  std::uint32_t last = 0;
  const auto index_of = [&](CUgraphNode node) {
    // Edges come roughly in the order of the nodes, so most ends are next to the one before.
    for (const std::uint32_t guess : {last, last + 1}) {
      if (guess < nodes.size() && nodes[guess] == node) return last = guess;
    }
    for (auto i = static_cast<std::uint32_t>(index.size()); i < nodes.size(); ++i) index.emplace(nodes[i], i);
    return last = index.at(node);
  };
  std::vector<NativeEdge> edges;
  edges.reserve(nodes.size());
  std::vector<CUgraphNode> from;
  std::vector<CUgraphEdgeData> data;
  // The time of `cuGraphGetEdges` grows with the square of the number of edges, so each node is asked. That
  // also keeps each node's dependencies in their order, by which `cuGraphExecUpdate` pairs nodes.
  for (std::uint32_t to = 0; to < nodes.size(); ++to) {
    std::size_t count = 0;
    cu::GraphNodeGetDependencies(nodes[to], nullptr, nullptr, &count);
    if (count == 0) continue;
    from.resize(count);
    data.resize(count);
    cu::GraphNodeGetDependencies(nodes[to], from.data(), data.data(), &count);
    for (std::size_t i = 0; i < count; ++i) edges.push_back({index_of(from[i]), to, kind_of(data[i])});
  }
  return edges;
}

Dag dag_of(const std::vector<CUgraphNode>& nodes) {
  std::vector<NativeEdge> edges = edges_of(nodes);
  std::ranges::sort(edges, {}, [](const NativeEdge& edge) { return std::pair{edge.to, edge.from}; });
  Dag dag;
  for (auto edge = edges.begin(); dag.size() < nodes.size(); dag.close_vertex()) {
    for (; edge != edges.end() && edge->to == dag.size(); ++edge)
      dag.links.push_back({edge->from, edge->kind});
  }
  dag.sort();
  return dag;
}

std::vector<NodeId> read_graph(CUgraph native, int device, Placeholders& placeholders,
                               const ResourcePtr& owner, Graph& graph) {
  CapturedFunctions functions;
  NodeReader reader{device, placeholders, functions};
  return read_into(native, reader, owner, graph, graph.depth());
}

}  // namespace cudag::detail
