#include "pieces/cut_checks.hpp"

#include <algorithm>
#include <set>

#include "order/uses.hpp"

namespace cudag::detail {
namespace {

/// Whether an edit of arguments can have given the node, or one inside it, a raw pointer or another access.
bool was_given_addresses(const NodeRecord& record) {
  bool found = record.address_sets > 0;
  for (const GraphPtr& body : record.bodies()) {
    body->for_each_node(
        [&](std::uint32_t, const NodeRecord& inner) { found = found || was_given_addresses(inner); });
  }
  return found;
}

bool any_may_meet_others(const PieceSequence& sequence, const Graph& graph, const SequenceChanges& changes) {
  const bool only_arguments = !changes.of_another_graph() && graph.only_arguments_since(sequence.version);
  for (const auto& [rank, piece] : changes.pieces) {
    for (const std::uint32_t slot : piece.newcomers) {
      if (may_meet_others(graph[slot])) return true;
    }
    for (const Match::Pair pair : piece.edited) {
      const NodeRecord& record = graph[pair.slot];
      if ((!only_arguments || was_given_addresses(record)) && may_meet_others(record)) return true;
    }
  }
  return false;
}

/// The cuts of an exec in pieces as they will be after some changes. A cut is named by the rank of the piece
/// after it.
class ChangedCuts {
 public:
  ChangedCuts(const PieceSequence& sequence, const Graph& graph, const SequenceChanges& changes)
      : graph_{graph}, changes_{changes}, count_{static_cast<std::uint32_t>(sequence.pieces.size())} {}

  void check_all() const {
    for (std::uint32_t cut = 1; cut < count_; ++cut) check(cut);
  }

  /// A cut that added no order still adds none if the nodes on its two sides, or fewer, have their old edges.
  void check_changed() const {
    std::set<std::uint32_t> cuts;
    for (const std::uint32_t slot : changes_.with_other_edges()) {
      const Ranks ranks = joined_with(changes_.rank_of(slot));
      if (is_first(slot, ranks)) cuts.insert(ranks.begin);
      if (is_last(slot, ranks)) cuts.insert(ranks.end);
    }
    for (const std::uint32_t cut : cuts) check(cut);
  }

 private:
  struct Ranks {
    std::uint32_t begin;
    std::uint32_t end;
  };

  /// The nodes of the nearest pieces on one side of a cut that have any.
  struct Side {
    Ranks ranks;
    Slots slots;
  };

  [[nodiscard]] bool joins_next(std::uint32_t rank) const {
    const auto found = changes_.pieces.find(rank);
    return found != changes_.pieces.end() && found->second.joins_next;
  }

  [[nodiscard]] Ranks joined_with(std::uint32_t rank) const {
    Ranks ranks{rank, rank + 1};
    while (ranks.begin > 0 && joins_next(ranks.begin - 1)) --ranks.begin;
    while (joins_next(ranks.end - 1)) ++ranks.end;
    return ranks;
  }

  [[nodiscard]] Side side_at(std::uint32_t rank) const {
    Side side{joined_with(rank), {}};
    for (rank = side.ranks.begin; rank < side.ranks.end; ++rank)
      std::ranges::copy(changes_.members(rank), std::back_inserter(side.slots));
    return side;
  }

  [[nodiscard]] bool is_first(std::uint32_t slot, Ranks ranks) const {
    bool first = true;
    graph_.topology().for_each_in(
        slot, [&](const EdgeRecord& edge) { first = first && changes_.rank_of(edge.from) < ranks.begin; });
    return first;
  }

  [[nodiscard]] bool is_last(std::uint32_t slot, Ranks ranks) const {
    bool last = true;
    graph_.topology().for_each_out(slot, [&](const EdgeRecord& edge) {
      last = last && (edge.kind == EdgeKind::launch_completion || changes_.rank_of(edge.to) >= ranks.end);
    });
    return last;
  }

  void check(std::uint32_t cut) const {
    if (cut == 0 || cut == count_ || joins_next(cut - 1)) return;
    Side before = side_at(cut - 1);
    Side after = side_at(cut);
    while (before.slots.empty() && before.ranks.begin > 0) before = side_at(before.ranks.begin - 1);
    while (after.slots.empty() && after.ranks.end < count_) after = side_at(after.ranks.end);
    std::erase_if(before.slots, [&](std::uint32_t slot) { return !is_last(slot, before.ranks); });
    std::erase_if(after.slots, [&](std::uint32_t slot) { return !is_first(slot, after.ranks); });
    for (const std::uint32_t from : before.slots) {
      for (const std::uint32_t to : after.slots) {
        if (graph_.topology().find(from, to) != none) continue;
        throw Refusal{text("a cut would put ", graph_.label(from), " before ", graph_.label(to),
                           ", in a graph with unknown or concurrent accesses")};
      }
    }
  }

  const Graph& graph_;
  const SequenceChanges& changes_;
  std::uint32_t count_;
};

}  // namespace

Cuts check_cuts(const PieceSequence& sequence, const Graph& graph, const SequenceChanges& changes) {
  const bool added_no_order = sequence.cuts == Cuts::add_no_order;
  if (!added_no_order && !any_may_meet_others(sequence, graph, changes)) return Cuts::may_add_order;
  if (sequence.pieces.size() < 2) return Cuts::add_no_order;
  const ChangedCuts cuts{sequence, graph, changes};
  added_no_order && !changes.of_another_graph() ? cuts.check_changed() : cuts.check_all();
  return Cuts::add_no_order;
}

}  // namespace cudag::detail
