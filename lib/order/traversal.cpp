#include <algorithm>
#include <cudag/traversal.hpp>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>

#include "graph/algorithms.hpp"
#include "graph/live_node.hpp"
#include "order/uses.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace {

NodeSet without(const GraphDef& graph, AdjacencySet (Node::*neighbours)() const) {
  NodeSet nodes;
  for (const Node& node : graph.nodes()) {
    if ((node.*neighbours)().empty()) nodes.insert(node);
  }
  return nodes;
}

auto as_nodes(const Graph& graph) {
  return ranges::views::transform([&graph](std::uint32_t slot) { return detail::node_at(graph, slot); });
}

NodeSet reached(const Node& node, detail::Along along) {
  const LiveNode start{node};
  const std::vector<std::uint32_t> slots = detail::reached_from(start.graph->topology(), start.slot, along);
  return slots | as_nodes(*start.graph);
}

}  // namespace

std::vector<Node> topological_order(const GraphDef& graph) {
  const Graph& model = *Internals::graph(graph);
  detail::NumberedGraph numbered{model};
  numbered.dag.sort();
  const auto slot_at = [&](std::uint32_t position) { return numbered.slots[position]; };
  return ranges::to_vector(numbered.dag.order | ranges::views::transform(slot_at) | as_nodes(model));
}

NodeSet roots(const GraphDef& graph) { return without(graph, &Node::pred); }
NodeSet leaves(const GraphDef& graph) { return without(graph, &Node::succ); }
NodeSet ancestors(const Node& node) { return reached(node, detail::Along::predecessors); }
NodeSet descendants(const Node& node) { return reached(node, detail::Along::successors); }

bool reaches(const Node& from, const Node& to) {
  const LiveNode start{from};
  const LiveNode goal{to};
  if (start.graph != goal.graph) {
    fail(Errc::foreign_node, "no path can lead from ", start.label(), " to ", goal.label(),
         ": they are in different graphs. For a body, ask about the node that holds it");
  }
  return detail::leads_to(start.graph->topology(), start.slot, goal.slot);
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
