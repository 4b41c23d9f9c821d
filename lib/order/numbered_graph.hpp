#pragma once

#include <numeric>

#include "graph/graph.hpp"
#include "order/dag.hpp"

namespace cudag::detail {

/// Numbers the nodes of one graph, without its bodies, and lists its edges by those numbers (positions). The
/// caller sorts `dag` if it needs a topological order.
struct NumberedGraph {
  /// Numbers the nodes in creation order.
  explicit NumberedGraph(const Graph& graph) : NumberedGraph{graph, slots_of(graph)} {}

  /// Numbers the nodes in the order of `by_position`, which has every node. A position with `none`
  /// has no edges.
  NumberedGraph(const Graph& graph, std::vector<std::uint32_t> by_position)
      : slots{std::move(by_position)}, position_of_slot(graph.slot_count(), none) {
    for (std::uint32_t position = 0; position < slots.size(); ++position) {
      if (slots[position] != none) position_of_slot[slots[position]] = position;
    }
    dag.offsets.reserve(slots.size() + 1);
    dag.links.reserve(graph.topology().all().size);
    const auto link = [this](const EdgeRecord& edge) {
      dag.links.push_back({position_of_slot[edge.from], edge.kind});
    };
    for (const std::uint32_t slot : slots) {
      if (slot != none) graph.topology().for_each_in(slot, link);
      dag.close_vertex();
    }
  }

  std::vector<std::uint32_t> slots;  ///< By position.
  std::vector<std::uint32_t> position_of_slot;
  Dag dag;

 private:
  static std::vector<std::uint32_t> slots_of(const Graph& graph) {
    std::vector<std::uint32_t> all;
    // Each node and edge takes a serial. If all are still there, no slot has been used twice.
    if (graph.last_serial() == std::uint64_t{graph.nodes().size} + graph.topology().all().size) {
      all.resize(graph.nodes().size);
      std::iota(all.begin(), all.end(), 0U);
      return all;
    }
    all.reserve(graph.nodes().size);
    graph.for_each_node([&](std::uint32_t slot, const NodeRecord&) { all.push_back(slot); });
    return all;
  }
};

}  // namespace cudag::detail
