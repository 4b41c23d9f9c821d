#pragma once

#include <map>

#include "patch/match.hpp"
#include "pieces/exec_in_pieces.hpp"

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

/// How a graph differs from a row, piece by piece. For the graph that the row last followed, it reads only
/// the log of edits. The nodes of another are paired by name and occurrence.
class RowChanges {
 public:
  RowChanges(Row& row, const Graph& graph);

  /// What the row knows of a node. Its piece is null if it is new.
  [[nodiscard]] const Row::Seat& seat_of(std::uint32_t slot) const noexcept;

  /// The rank of the piece that is to run a node, or `none` for one that has not been placed yet.
  [[nodiscard]] std::uint32_t rank_of(std::uint32_t slot) const;

  /// The nodes that are new, or have other edges than the row knows of, some of them twice. The graph must be
  /// the one that the row last followed.
  [[nodiscard]] Slots with_other_edges() const;

  /// By position, the nodes of a piece that stay, and `none`.
  [[nodiscard]] Slots staying_in(const Piece& piece) const;

  /// The nodes that the piece of that rank is to run.
  [[nodiscard]] Slots members(std::uint32_t rank) const;

  [[nodiscard]] bool of_another_graph() const noexcept { return row_.graph_id != graph_.id(); }
  [[nodiscard]] bool edges_differ() const noexcept { return edges_differ_; }

  /// Whether it is sure that only numbers differ, or `Param`s.
  [[nodiscard]] bool only_numbers_differ() const noexcept {
    return !may_have_addresses_ && !of_another_graph() && graph_.only_arguments_since(row_.version);
  }

  /// Makes the row's seats those of the graph, but for where each node is.
  void commit() noexcept;

  /// By rank. An empty row has an entry for the piece that it lacks.
  std::map<std::uint32_t, PieceChanges> pieces;

 private:
  void pair_by_name();
  void look_at(std::uint32_t slot);
  void lose(const Row::Seat& seat);
  void note_difference(const Row::Seat& seat);
  void place_newcomers();
  void check_edge(const EdgeRecord& edge);
  [[nodiscard]] std::vector<Row::Seat>& seats() noexcept {
    return of_another_graph() ? renumbered_ : row_.seats;
  }

  Row& row_;
  const Graph& graph_;
  std::vector<Row::Seat> renumbered_;  // For another graph, by its slots.
  Slots new_slot_;                     // For another graph, its slots by the row's.
  Slots vacated_;
  Slots newcomers_;
  Slots differing_;  // The row's slots of the nodes that go, or get another kind or other predecessors.
  std::unordered_map<std::uint32_t, std::uint32_t> rank_of_newcomer_;
  std::vector<std::pair<std::uint32_t, SmallVector<Link, 2>>> rewired_;  // With their new predecessors.
  bool edges_differ_ = false;
  bool may_have_addresses_ = false;  // An edited node has had an address set, or holds a body.
};

}  // namespace cudag::detail
