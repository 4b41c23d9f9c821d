#pragma once

#include "pieces/cutting.hpp"
#include "pieces/piece.hpp"

namespace cudag::detail {

/// A graph as several execs that run one after another, so that a change of shape instantiates one of them.
struct PieceSequence : boost::noncopyable {
  /// What it knows of the node in one slot of the graph.
  struct NodePlace {
    Piece* piece = nullptr;  ///< Null for an empty slot.
    std::uint32_t position = none;
    std::uint64_t serial = 0;
    SmallVector<Link, 2> preds;  ///< All of them, by slot.
  };

  /// Whether an update from `source` would find nothing to look at.
  [[nodiscard]] bool up_to_date(const Graph& source) const noexcept;

  /// The slots that have a node, in creation order.
  [[nodiscard]] Slots slots() const;

  std::vector<std::unique_ptr<Piece>> pieces;
  std::vector<const Program*> programs;  ///< Those of the pieces.
  std::vector<NodePlace> places;         ///< By slot.
  std::uint64_t graph_id = 0;
  std::uint64_t version = 0;
  std::weak_ptr<Graph> graph;
  std::size_t node_count = 0;       ///< Of the top graph.
  Cuts cuts = Cuts::may_add_order;  ///< Once it has had a node that may meet others, its cuts add no order.
};

/// Fills an empty program with what flattening the graph would have given when the exec was last updated.
void join(const PieceSequence& sequence, Program& whole);

}  // namespace cudag::detail
