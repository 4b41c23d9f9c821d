#pragma once

#include "graph/graph.hpp"
#include "order/dag.hpp"

namespace cudag::detail {

using Slots = std::vector<std::uint32_t>;

/// Some nodes of a graph, numbered, at a cost that does not depend on how many others it has.
class Subgraph : boost::noncopyable {
 public:
  /// A position may have `none`. `scratch` holds only `none` before and after, and serves one at a time.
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

  /// `none` for a node that is not among them.
  [[nodiscard]] std::uint32_t position_of(std::uint32_t slot) const noexcept { return positions_[slot]; }

  /// Whatever was at `position` must have another by the end.
  void place(std::uint32_t slot, std::uint32_t position) noexcept {
    slots_[position] = slot;
    if (slot != none) positions_[slot] = position;
  }

  /// The edges among them, sorted.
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
