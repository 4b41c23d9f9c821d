#pragma once

#include "order/numbered_graph.hpp"
#include "order/precedence.hpp"

namespace cudag::detail {

/// Whether a short search finds a path of full edges. False says nothing.
bool has_short_path(const Topology& topology, std::uint32_t from, std::uint32_t to);

/// The order that a graph had at one time, extended to the nodes that came later. What it says stays true
/// while the graph loses no order among the nodes that remain.
class KnownOrder {
 public:
  explicit KnownOrder(const Graph& graph);

  /// Takes in new nodes, which are in topological order.
  void add(const Topology& topology, std::span<const std::uint32_t> slots);

  /// Whether the first node is proven to come before the second. False says nothing.
  [[nodiscard]] bool precedes(const Topology& topology, std::uint32_t first, std::uint32_t second);

 private:
  /// Vertices of `precedence_`, or `none`. For a node that is a vertex, both are that one.
  struct Place {
    std::uint32_t after = none;   ///< The node comes after this vertex.
    std::uint32_t before = none;  ///< The node comes before this vertex.
  };

  Precedence precedence_;
  std::vector<Place> places_;  // By slot.
};

}  // namespace cudag::detail
