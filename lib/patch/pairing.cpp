#include "patch/pairing.hpp"

#include "program/backend.hpp"
#include "program/flatten.hpp"
#include "support/fail.hpp"

namespace cudag::detail {

std::uint32_t NodesByName::take(std::string_view name) {
  std::vector<std::uint32_t>& numbers = numbers_[name];
  if (numbers.empty()) return none;
  const std::uint32_t first = numbers.back();
  numbers.pop_back();
  return first;
}

Source pair_nodes(const Program& program, const Body& body, const Graph& graph, NewNodes new_nodes) {
  const std::span exec_nodes{program.nodes.data() + body.first, body.dag.size()};
  const auto found_new = [&](std::uint32_t slot) {
    if (new_nodes == NewNodes::refuse) throw Refusal{text(graph.label(slot), " is new")};
  };
  if (body.source.graph_id == graph.id() && graph.nodes().size == exec_nodes.size() + 1)
    found_new(graph.nodes().tail);
  Source source = source_of(graph);
  source.ids.resize(exec_nodes.size());
  std::uint32_t unpaired = graph.nodes().size;
  const auto taken = [&](std::uint32_t position) { return source.ids[position].slot != none; };
  const auto pair = [&](std::uint32_t slot, std::uint32_t position) {
    source.ids[position] = graph.id_of(slot);
    source.position_of_slot[slot] = position;
    --unpaired;
  };

  if (body.source.graph_id == graph.id()) {
    for (std::uint32_t position = 0; position < exec_nodes.size(); ++position) {
      if (graph.contains(body.source.ids[position])) pair(body.source.ids[position].slot, position);
    }
  }

  // Nodes and exec nodes pair in order for as long as their names agree, which is usually all the way.
  const bool wants_removed = graph.nodes().size >= exec_nodes.size();
  std::uint32_t next = 0;
  for (auto slot = graph.nodes().head; unpaired > 0; slot = graph[slot].links.next) {
    if (source.position_of_slot[slot] != none) continue;
    while (next < exec_nodes.size() && (taken(next) || (!wants_removed && exec_nodes[next].removed())))
      ++next;
    if (next == exec_nodes.size()) found_new(slot);
    if (next == exec_nodes.size() || exec_nodes[next].name != graph[slot].name) break;
    pair(slot, next);
  }
  if (unpaired == 0) return source;

  NodesByName free;  // Live exec nodes come before removed ones.
  for (const bool removed : {true, false}) {
    for (std::uint32_t position = body.dag.size(); position-- > 0;) {
      if (!taken(position) && exec_nodes[position].removed() == removed)
        free.prepend(exec_nodes[position].name, position);
    }
  }
  graph.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
    if (source.position_of_slot[slot] != none) return;
    const std::uint32_t position = free.take(record.name);
    position == none ? found_new(slot) : pair(slot, position);
  });
  return source;
}

}  // namespace cudag::detail
