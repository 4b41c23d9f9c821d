#include "order/known_order.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "support/thresholds.hpp"

namespace cudag::detail {

bool has_short_path(const Topology& topology, std::uint32_t from, std::uint32_t to) {
  std::array<std::uint32_t, threshold::short_path_nodes> reached{from};
  std::size_t count = 1;
  std::size_t edges = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint32_t direct = topology.find(reached[i], to);
    if (direct != none && topology.edge(direct).kind == EdgeKind::full) return true;
    for (auto e = topology.out(reached[i]).head;
         e != none && count < threshold::short_path_nodes && ++edges < threshold::short_path_edges;
         e = topology.edge(e).out.next) {
      const EdgeRecord& edge = topology.edge(e);
      if (edge.kind == EdgeKind::full && topology.rank(edge.to) < topology.rank(to) &&
          std::ranges::count(std::span{reached}.first(count), edge.to) == 0)
        reached[count++] = edge.to;
    }
  }
  return false;
}

KnownOrder::KnownOrder(const Graph& graph) : precedence_{graph.nodes().size}, places_(graph.slot_count()) {
  NumberedGraph numbered{graph};
  Dag& dag = numbered.dag;
  dag.sort();
  for (const std::uint32_t position : dag.order) {
    for (const Link link : dag.preds(position)) precedence_.link(dag.rank[link.from], link.kind);
    precedence_.close();
    places_[numbered.slots[position]] = {dag.rank[position], dag.rank[position]};
  }
}

void KnownOrder::add(const Topology& topology, std::span<const std::uint32_t> slots) {
  places_.resize(topology.slot_count());
  for (const std::uint32_t slot : slots) {
    std::uint32_t& latest = places_[slot].after = none;
    topology.for_each_in(slot, [&](const EdgeRecord& edge) {
      const std::uint32_t vertex = places_[edge.from].after;
      if (edge.kind == EdgeKind::full && vertex != none && (latest == none || vertex > latest))
        latest = vertex;
    });
  }
  for (const std::uint32_t slot : slots | std::views::reverse) {
    std::uint32_t& earliest = places_[slot].before = none;
    topology.for_each_out(slot, [&](const EdgeRecord& edge) {
      if (edge.kind == EdgeKind::full) earliest = std::min(earliest, places_[edge.to].before);
    });
  }
}

bool KnownOrder::precedes(const Topology& topology, std::uint32_t first, std::uint32_t second) {
  const std::uint32_t from = places_[first].before;
  const std::uint32_t to = places_[second].after;
  const bool known = to != none && (from == to || (from < to && precedence_.precedes(from, to)));
  return known || has_short_path(topology, first, second);
}

}  // namespace cudag::detail
