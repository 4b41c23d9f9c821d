#pragma once

#include <map>

#include "patch/match.hpp"
#include "pieces/piece_sequence.hpp"

namespace cudag::detail {

/// How the nodes of one piece differ from the graph's.
struct PieceChanges {
  std::vector<Match::Pair> edited;  ///< Nodes that stay, and may have other work.
  Slots gone;                       ///< The positions of the nodes that are gone.
  Slots newcomers;                  ///< The slots of new nodes, in topological order.
  bool rewired = false;             ///< The piece gains or loses nodes, or the edges into them change.
  bool joins_next = false;          ///< An edge forbids a cut after this piece.
  std::string obstacle;             ///< Why the piece cannot be kept, if that is known.
};

/// Finds how a graph differs from a sequence, piece by piece. For the graph that the sequence last followed,
/// only the log of edits is read. The nodes of another graph are paired by name and occurrence.
class SequenceChanges {
 public:
  SequenceChanges(PieceSequence& sequence, const Graph& graph);

  /// Returns the place of a node. The piece is null for a new node.
  [[nodiscard]] const PieceSequence::NodePlace& place_of(std::uint32_t slot) const noexcept;

  /// The rank of the piece that is to run a node, or `none` for one that has not been placed yet.
  [[nodiscard]] std::uint32_t rank_of(std::uint32_t slot) const;

  /// The nodes that are new, or have other edges than the exec knows of, some of them twice. The graph must
  /// be the one that the exec last followed.
  [[nodiscard]] Slots with_other_edges() const;

  /// Returns, for each position of a piece, the slot of the node that stays there, or `none`.
  [[nodiscard]] Slots staying_in(const Piece& piece) const;

  /// The nodes that the piece of that rank is to run.
  [[nodiscard]] Slots members(std::uint32_t rank) const;

  [[nodiscard]] bool of_another_graph() const noexcept { return sequence_.graph_id != graph_.id(); }
  [[nodiscard]] bool edges_differ() const noexcept { return edges_differ_; }

  /// Whether it is certain that only numeric arguments and `Param`s differ.
  [[nodiscard]] bool only_numbers_differ() const noexcept {
    return !may_have_addresses_ && !of_another_graph() && graph_.only_arguments_since(sequence_.version);
  }

  /// Makes the sequence follow the graph. The caller then sets the piece and position of each node that has
  /// moved.
  void commit() noexcept;

  /// The changes by the rank of their piece. For an empty sequence, rank 0 holds all nodes.
  std::map<std::uint32_t, PieceChanges> pieces;

 private:
  void pair_by_name();
  void look_at(std::uint32_t slot);
  void lose(const PieceSequence::NodePlace& place);
  void note_difference(const PieceSequence::NodePlace& place);
  void place_newcomers();
  void check_edge(const EdgeRecord& edge);
  [[nodiscard]] std::vector<PieceSequence::NodePlace>& places() noexcept {
    return of_another_graph() ? renumbered_ : sequence_.places;
  }

  PieceSequence& sequence_;
  const Graph& graph_;
  std::vector<PieceSequence::NodePlace> renumbered_;  // For another graph, the places by that graph's slots.
  // For another graph, its slot for each of the sequence's.
  Slots new_slot_;
  Slots vacated_;
  Slots newcomers_;
  Slots differing_;  // The exec's slots of the nodes that go, or get another kind or other predecessors.
  std::unordered_map<std::uint32_t, std::uint32_t> rank_of_newcomer_;
  // The slots whose predecessors change, with the new ones.
  std::vector<std::pair<std::uint32_t, SmallVector<Link, 2>>> rewired_;
  bool edges_differ_ = false;
  bool may_have_addresses_ = false;  // An edited node has had an address set, or holds a body.
};

}  // namespace cudag::detail
