#pragma once

#include "graph/graph.hpp"
#include "order/dag.hpp"

namespace cudag::detail {

using Slots = std::vector<std::uint32_t>;

/// Numbers some nodes of a graph, at a cost that does not depend on the size of the graph.
class Subgraph : boost::noncopyable {
 public:
  /// `by_position` may contain `none`. `scratch` holds only `none` before and after this object's life, and
  /// serves one `Subgraph` at a time.
  Subgraph(const Graph& graph, Slots by_position, Slots& scratch)
      : graph_{graph}, slots_{std::move(by_position)}, positions_{scratch} {
    if (scratch.size() < graph.slot_count()) scratch.resize(graph.slot_count(), none);
    for (std::uint32_t position = 0; position < slots_.size(); ++position) place(slots_[position], position);
  }
  ~Subgraph() {
    for (const std::uint32_t slot : slots_) {
      if (slot != none) positions_[slot] = none;
    }
  }

  [[nodiscard]] const Graph& graph() const noexcept { return graph_; }
  [[nodiscard]] const Slots& slots() const noexcept { return slots_; }

  /// Returns `none` for a node that is not in the subgraph.
  [[nodiscard]] std::uint32_t position_of(std::uint32_t slot) const noexcept { return positions_[slot]; }

  /// The caller must give the node that was at `position` another position.
  void place(std::uint32_t slot, std::uint32_t position) noexcept {
    slots_[position] = slot;
    if (slot != none) positions_[slot] = position;
  }

  /// Returns the edges among the nodes, with a topological order.
  [[nodiscard]] Dag dag() const {
    Dag dag;
    dag.offsets.reserve(slots_.size() + 1);
    dag.links.reserve(slots_.size());
    const auto link = [&](const EdgeRecord& edge) {
      if (positions_[edge.from] != none) dag.links.push_back({positions_[edge.from], edge.kind});
    };
    for (const std::uint32_t slot : slots_) {
      if (slot != none) graph_.topology().for_each_in(slot, link);
      dag.close_vertex();
    }
    dag.sort();
    return dag;
  }

 private:
  const Graph& graph_;
  Slots slots_;
  Slots& positions_;
};

}  // namespace cudag::detail
