#pragma once

#include "pieces/cutting.hpp"
#include "pieces/piece.hpp"

namespace cudag::detail {

/// A graph as pieces that run one after another, and the place of each node among them.
struct PieceSequence : boost::noncopyable {
  /// Says which piece runs the node in one slot of the graph, and what its predecessors were.
  struct NodePlace {
    Piece* piece = nullptr;  ///< Null for an empty slot.
    std::uint32_t position = none;
    std::uint64_t serial = 0;
    SmallVector<Link, 2> preds;  ///< The slots of the predecessors, in any piece.
  };

  /// Whether neither `source` nor any of its `Param`s has changed since the last update.
  [[nodiscard]] bool up_to_date(const Graph& source) const noexcept;

  /// The slots that have a node, in creation order.
  [[nodiscard]] Slots slots() const;

  std::vector<std::unique_ptr<Piece>> pieces;
  std::vector<const Program*> programs;  ///< The programs of the pieces.
  std::vector<NodePlace> places;         ///< By slot.
  std::uint64_t graph_id = 0;
  std::uint64_t version = 0;
  std::weak_ptr<Graph> graph;
  std::size_t node_count = 0;       ///< The number of nodes in the top graph.
  Cuts cuts = Cuts::may_add_order;  ///< Becomes `add_no_order` for good once a node `may_meet_others`.
};

/// Fills an empty program with what flattening the graph would have given when the exec was last updated.
void join(const PieceSequence& sequence, Program& whole);

}  // namespace cudag::detail
