#pragma once

#include <cstdint>
#include <cudag/node_kind.hpp>
#include <span>
#include <vector>

namespace cudag::detail {

/// An edge, seen from its later end.
struct Link {
  std::uint32_t from = 0;
  EdgeKind kind = EdgeKind::full;

  friend auto operator<=>(Link, Link) = default;
};

/// The edges among the vertices 0, 1, 2 and so on, as lists of predecessors.
struct Dag {
  [[nodiscard]] std::uint32_t size() const noexcept { return static_cast<std::uint32_t>(offsets.size() - 1); }
  [[nodiscard]] std::span<const Link> preds(std::uint32_t vertex) const noexcept {
    return {links.data() + offsets[vertex], links.data() + offsets[vertex + 1]};
  }

  /// Ends the list of the next vertex, whose links have just been added.
  void close_vertex() { offsets.push_back(static_cast<std::uint32_t>(links.size())); }

  /// Fills in `order` and `rank`.
  void sort();

  std::vector<std::uint32_t> offsets{0};
  std::vector<Link> links;
  std::vector<std::uint32_t> order;  ///< The vertices, each after its predecessors.
  std::vector<std::uint32_t> rank;   ///< Each vertex's place in `order`.
};

/// `dag` without the full edges that other full edges imply. The search is bounded to linear time, so an edge
/// that only a long path implies may stay.
Dag without_implied_edges(const Dag& dag);

/// An ordering that one of two graphs has and the other lacks.
struct OrderChange {
  enum class What : unsigned char { nothing, added, dropped, kind, too_costly };

  What what = What::nothing;
  std::uint32_t from = 0;
  std::uint32_t to = 0;
};

/// Compares the order among the `live` vertices of two graphs. In `before`, paths may lead through the other
/// vertices; in `after`, those have no edges. Gives up after visiting about `budget` vertices and edges.
OrderChange compare_order(const Dag& before, const Dag& after, const std::vector<bool>& live,
                          std::int64_t budget);

}  // namespace cudag::detail
