#pragma once

#include <map>

#include "patch/match.hpp"
#include "pieces/piece_sequence.hpp"

namespace cudag::detail {

/// How the nodes of one piece differ from the graph's.
struct PieceChanges {
  std::vector<Match::Pair> edited;  ///< Nodes that stay, and may have other work.
  Slots gone;                       ///< Positions.
  Slots newcomers;                  ///< In topological order.
  bool rewired = false;             ///< Its nodes, or the edges into them, are others.
  bool joins_next = false;          ///< An edge allows no cut after it.
  std::string obstacle;             ///< Why it cannot be kept, if that is known.
};

/// How a graph differs from an exec in pieces, piece by piece. For the graph that the exec last followed, it
/// reads only the log of edits. The nodes of another are paired by name and occurrence.
class ExecChanges {
 public:
  ExecChanges(PieceSequence& sequence, const Graph& graph);

  /// What the exec knows of a node. Its piece is null if it is new.
  [[nodiscard]] const PieceSequence::NodePlace& place_of(std::uint32_t slot) const noexcept;

  /// The rank of the piece that is to run a node, or `none` for one that has not been placed yet.
  [[nodiscard]] std::uint32_t rank_of(std::uint32_t slot) const;

  /// The nodes that are new, or have other edges than the exec knows of, some of them twice. The graph must
  /// be the one that the exec last followed.
  [[nodiscard]] Slots with_other_edges() const;

  /// By position, the nodes of a piece that stay, and `none`.
  [[nodiscard]] Slots staying_in(const Piece& piece) const;

  /// The nodes that the piece of that rank is to run.
  [[nodiscard]] Slots members(std::uint32_t rank) const;

  [[nodiscard]] bool of_another_graph() const noexcept { return sequence_.graph_id != graph_.id(); }
  [[nodiscard]] bool edges_differ() const noexcept { return edges_differ_; }

  /// Whether it is sure that only numbers differ, or `Param`s.
  [[nodiscard]] bool only_numbers_differ() const noexcept {
    return !may_have_addresses_ && !of_another_graph() && graph_.only_arguments_since(sequence_.version);
  }

  /// Makes the exec's places those of the graph, but for where each node is.
  void commit() noexcept;

  /// By rank. An empty exec has an entry for the piece that it lacks.
  std::map<std::uint32_t, PieceChanges> pieces;

 private:
  void pair_by_name();
  void look_at(std::uint32_t slot);
  void lose(const PieceSequence::NodePlace& node_place);
  void note_difference(const PieceSequence::NodePlace& node_place);
  void place_newcomers();
  void check_edge(const EdgeRecord& edge);
  [[nodiscard]] std::vector<PieceSequence::NodePlace>& places() noexcept {
    return of_another_graph() ? renumbered_ : sequence_.places;
  }

  PieceSequence& sequence_;
  const Graph& graph_;
  std::vector<PieceSequence::NodePlace> renumbered_;  // For another graph, by its slots.
  Slots new_slot_;                                    // For another graph, its slots by the exec's.
  Slots vacated_;
  Slots newcomers_;
  Slots differing_;  // The exec's slots of the nodes that go, or get another kind or other predecessors.
  std::unordered_map<std::uint32_t, std::uint32_t> rank_of_newcomer_;
  std::vector<std::pair<std::uint32_t, SmallVector<Link, 2>>> rewired_;  // With their new predecessors.
  bool edges_differ_ = false;
  bool may_have_addresses_ = false;  // An edited node has had an address set, or holds a body.
};

}  // namespace cudag::detail
