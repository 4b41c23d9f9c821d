#include <algorithm>
#include <cudag/traversal.hpp>
#include <unordered_set>

#include "graph/live_node.hpp"
#include "order/uses.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace {

using detail::Graph;
using detail::Internals;
using detail::LiveNode;

NodeSet without(const GraphDef& graph, AdjacencySet (Node::*neighbours)() const) {
  NodeSet nodes;
  for (const Node& node : graph.nodes()) {
    if ((node.*neighbours)().empty()) nodes.insert(node);
  }
  return nodes;
}

NodeSet closure(const Node& start, AdjacencySet (Node::*neighbours)() const) {
  if (!start.valid()) detail::refuse_destroyed(start);
  NodeSet found{(start.*neighbours)()};
  for (std::size_t i = 0; i < found.size(); ++i) {
    for (const Node& node : (found[i].*neighbours)()) found.insert(node);
  }
  return found;
}

}  // namespace

std::vector<Node> topological_order(const GraphDef& graph) {
  const Graph& model = *Internals::graph(graph);
  detail::NumberedGraph numbered{model};
  numbered.dag.sort();
  std::vector<Node> nodes;
  nodes.reserve(numbered.slots.size());
  for (const std::uint32_t position : numbered.dag.order) {
    nodes.push_back(detail::node_at(model, numbered.slots[position]));
  }
  return nodes;
}

NodeSet roots(const GraphDef& graph) { return without(graph, &Node::pred); }
NodeSet leaves(const GraphDef& graph) { return without(graph, &Node::succ); }
NodeSet ancestors(const Node& node) { return closure(node, &Node::pred); }
NodeSet descendants(const Node& node) { return closure(node, &Node::succ); }

bool reaches(const Node& from, const Node& to) {
  const LiveNode start{from};
  const LiveNode goal{to};
  if (start.graph != goal.graph) {
    detail::fail(Errc::foreign_node, "no path can lead from ", start.label(), " to ", goal.label(),
                 ": they are in different graphs. For a body, ask about the node that holds it");
  }
  // The ranks keep the search, and its memory, to the nodes that lie between the two.
  const detail::Topology& topology = start.graph->topology();
  const std::int64_t limit = topology.rank(goal.slot);
  std::unordered_set<std::uint32_t> seen;
  std::vector<std::uint32_t> pending{start.slot};
  while (!pending.empty() && !seen.contains(goal.slot)) {
    const std::uint32_t slot = pending.back();
    pending.pop_back();
    topology.for_each_out(slot, [&](const detail::EdgeRecord& edge) {
      if (topology.rank(edge.to) <= limit && seen.insert(edge.to).second) pending.push_back(edge.to);
    });
  }
  return seen.contains(goal.slot);
}

std::size_t detail::dense_index(const Node& node) {
  const LiveNode live{node};
  const Graph& graph = *live.graph;
  if (graph.slot_count() == graph.nodes().size) return live.slot;

  // Boost asks once for each vertex that it visits, and an algorithm may work on several graphs.
  struct Table {
    std::uint64_t graph = 0;
    std::uint64_t last_serial = 0;
    std::uint32_t size = 0;
    std::vector<std::uint32_t> indices;
  };
  thread_local std::array<Table, 4> recent;
  auto* table = std::ranges::find(recent, graph.id(), &Table::graph);
  if (table == recent.end()) --table;
  std::rotate(recent.begin(), table, table + 1);
  Table& mine = recent.front();
  if (mine.graph != graph.id() || mine.last_serial != graph.last_serial() ||
      mine.size != graph.nodes().size) {
    std::vector<std::uint32_t> indices(graph.slot_count());
    for (std::uint32_t slot = 0, next = 0; slot < graph.slot_count(); ++slot) {
      if (graph[slot].alive()) indices[slot] = next++;
    }
    mine = {graph.id(), graph.last_serial(), graph.nodes().size, std::move(indices)};
  }
  return mine.indices[live.slot];
}

}  // namespace cudag
