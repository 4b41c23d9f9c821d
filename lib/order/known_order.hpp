#pragma once

#include "order/numbered_graph.hpp"
#include "order/precedence.hpp"

namespace cudag::detail {

/// Whether a bounded search finds a path of full edges. A path may exist even if the result is false.
bool has_short_path(const Topology& topology, std::uint32_t from, std::uint32_t to);

/// Answers ordering queries from a snapshot of a graph, which is extended to nodes that are added later. The
/// answers stay true as long as no edit removes an ordering between the remaining nodes.
class KnownOrder {
 public:
  explicit KnownOrder(const Graph& graph);

  /// Adds new nodes, which must be in topological order.
  void add(const Topology& topology, std::span<const std::uint32_t> slots);

  /// Whether the first node is proven to come before the second. False means unknown.
  [[nodiscard]] bool precedes(const Topology& topology, std::uint32_t first, std::uint32_t second);

 private:
  /// Locates a node between two vertices of `precedence_`, either of which may be `none`. For a node of the
  /// snapshot, both are its own vertex.
  struct Place {
    std::uint32_t after = none;   ///< The node comes after this vertex.
    std::uint32_t before = none;  ///< The node comes before this vertex.
  };

  Precedence precedence_;
  std::vector<Place> places_;  // By slot.
};

}  // namespace cudag::detail
