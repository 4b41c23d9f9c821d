#pragma once

#include <map>

#include "graph/graph.hpp"

namespace cudag::detail {

/// The top-level nodes and edges that a row has run before, each time as a difference from what it ran next.
/// An exec that is whole keeps its earlier shapes as they were. A row reuses their steps and moves its cuts,
/// so it may be unable to go back, and this tells `in_place` when that is the cause.
class EarlierShapes {
 public:
  /// A node, among nodes that go by their `Row::Seat::number`.
  struct NodeOutline {
    NodeKind kind;
    std::string name;
    std::size_t inner = 0;  ///< The steps inside it.
    SmallVector<std::pair<std::uint64_t, EdgeKind>, 2> preds;
  };

  struct Entry {
    std::uint64_t graph_id = 0;
    std::uint64_t last_number = 0;  ///< Nodes with a higher one came later.
    std::size_t node_count = 0;
    std::map<std::uint64_t, NodeOutline> differing;  ///< Those that the next shape lacks, or has otherwise.
    bool landmark = false;                           ///< It is forgotten after those that are none.
  };

  /// How the row came from a shape to the next.
  enum class Left : unsigned char { by_patch, for_other_pieces };

  /// Adds the shape that the row has just left. The number that is kept goes by the exec's `cache_size`.
  void add(Entry entry, Left how, std::size_t cache_size) noexcept;

  [[nodiscard]] bool any_as_large_as(const Graph& graph) const noexcept;

  /// Whether one of them differs from the top level of `graph` only by further kernels, copies and fills, and
  /// `present`, which lists all its nodes, does not. `numbers` has the row's for each slot of `graph`, or 0.
  [[nodiscard]] bool contain(const Graph& graph, const Entry& present,
                             std::span<const std::uint64_t> numbers) const;

 private:
  std::vector<Entry> entries_;  // The latest is last.
  std::size_t most_nodes_ = 0;  // Since the pieces were last others.
};

}  // namespace cudag::detail
