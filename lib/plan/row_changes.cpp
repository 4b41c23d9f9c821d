#include "plan/row_changes.hpp"

#include <algorithm>
#include <ranges>

#include "plan/pairing.hpp"

namespace cudag::detail {

RowChanges::RowChanges(Row& row, const Graph& graph) : row_{row}, graph_{graph} {
  if (of_another_graph()) {
    pair_by_name();
    for (const auto& piece : row.pieces) pieces[piece->rank];
    graph.for_each_node([this](std::uint32_t slot, const NodeRecord&) { look_at(slot); });
  } else {
    if (row.seats.size() < graph.slot_count()) row.seats.resize(graph.slot_count());
    graph.for_each_edited(row.version, [this](std::uint32_t slot, const NodeRecord&) { look_at(slot); });
    for (const auto& piece : row.pieces) {
      if (piece->program.params.any_set() || piece->program.stripped) pieces[piece->rank];
    }
  }
  place_newcomers();
  if (row.pieces.size() < 2) return;
  const auto check = [this](const EdgeRecord& edge) { check_edge(edge); };
  for (const auto& [slot, preds] : rewired_) graph.topology().for_each_in(slot, check);
  // A successor cannot tell a new node from the one that had its slot.
  for (const std::uint32_t slot : newcomers_) graph.topology().for_each_out(slot, check);
}

void RowChanges::pair_by_name() {
  const Slots old_slots = row_.slots();
  Namesakes unpaired;
  for (const std::uint32_t slot : old_slots | std::views::reverse) {
    const Row::Seat& seat = row_.seats[slot];
    unpaired.prepend(seat.piece->program.steps[seat.position].name, slot);
  }
  renumbered_.resize(graph_.slot_count());
  new_slot_.assign(row_.seats.size(), none);
  if (old_slots.empty()) return;
  graph_.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
    const std::uint32_t old_slot = unpaired.take(record.name);
    if (old_slot == none) return;
    new_slot_[old_slot] = slot;
    renumbered_[slot] = row_.seats[old_slot];
    renumbered_[slot].serial = record.serial;
  });
  for (const std::uint32_t old_slot : old_slots) {
    if (new_slot_[old_slot] == none) {
      lose(row_.seats[old_slot]);
      continue;
    }
    for (Link& link : renumbered_[new_slot_[old_slot]].preds) link.from = new_slot_[link.from];
  }
}

const Row::Seat& RowChanges::seat_of(std::uint32_t slot) const noexcept {
  static const Row::Seat empty;
  const Row::Seat& seat = of_another_graph() ? renumbered_[slot] : row_.seats[slot];
  return seat.serial == graph_[slot].serial ? seat : empty;
}

void RowChanges::lose(const Row::Seat& seat) {
  PieceChanges& changes = pieces[seat.piece->rank];
  changes.gone.push_back(seat.position);
  changes.rewired = true;
  ++gone_count_;
}

void RowChanges::look_at(std::uint32_t slot) {
  const NodeRecord& record = graph_[slot];
  const Row::Seat& seat = seats()[slot];
  const bool stays = seat.piece != nullptr && seat.serial == record.serial;
  if (seat.piece != nullptr && !stays) {
    lose(seat);
    vacated_.push_back(slot);
  }
  if (!record.alive()) return;
  SmallVector<Link, 2> preds;
  graph_.topology().for_each_in(slot,
                                [&](const EdgeRecord& edge) { preds.push_back({edge.from, edge.kind}); });
  if (stays) {
    PieceChanges& changes = pieces[seat.piece->rank];
    changes.edited.push_back({seat.position, slot});
    if (std::ranges::equal(preds, seat.preds)) return;
    changes.rewired = true;
    edges_differ_ = edges_differ_ || !std::ranges::is_permutation(preds, seat.preds);
  } else {
    newcomers_.push_back(slot);
  }
  rewired_.emplace_back(slot, std::move(preds));
}

std::uint32_t RowChanges::rank_of(std::uint32_t slot) const {
  if (const Piece* piece = seat_of(slot).piece) return piece->rank;
  const auto found = rank_of_newcomer_.find(slot);
  return found == rank_of_newcomer_.end() ? none : found->second;
}

void RowChanges::place_newcomers() {
  if (newcomers_.empty()) return;
  if (row_.pieces.empty()) {
    pieces[0].newcomers = newcomers_;
    pieces[0].obstacle = text(graph_.label(newcomers_[0]), " is new");
    return;
  }
  const Topology& topology = graph_.topology();
  std::ranges::sort(newcomers_, {}, [&](std::uint32_t slot) { return topology.rank(slot); });
  // A node goes with its last predecessor. One that follows nothing old goes with its first successor.
  for (const std::uint32_t slot : newcomers_) {
    topology.for_each_in(slot, [&](const EdgeRecord& edge) {
      const std::uint32_t rank = rank_of(edge.from);
      if (rank != none) rank_of_newcomer_[slot] = std::max(rank_of_newcomer_[slot], rank);
    });
  }
  for (const std::uint32_t slot : newcomers_ | std::views::reverse) {
    std::uint32_t rank = row_.pieces.back()->rank;
    topology.for_each_out(slot, [&](const EdgeRecord& edge) { rank = std::min(rank, rank_of(edge.to)); });
    rank_of_newcomer_.try_emplace(slot, rank);
  }
  for (const std::uint32_t slot : newcomers_) {
    PieceChanges& changes = pieces[rank_of_newcomer_[slot]];
    changes.newcomers.push_back(slot);
    changes.rewired = true;
  }
}

void RowChanges::check_edge(const EdgeRecord& edge) {
  const std::uint32_t from = rank_of(edge.from);
  const std::uint32_t to = rank_of(edge.to);
  if (from == to || (from < to && edge.kind == EdgeKind::full)) return;
  const auto [first, last] = std::minmax(from, to);
  for (std::uint32_t rank = first; rank <= last; ++rank) {
    PieceChanges& changes = pieces[rank];
    changes.joins_next = changes.joins_next || rank < last;
    if (!changes.obstacle.empty()) continue;
    changes.obstacle = text("the edge ", graph_.label(edge.from), " -> ", graph_.label(edge.to),
                            from < to ? " is not a full edge, and is new" : " is a new ordering");
  }
}

Slots RowChanges::staying_in(const Piece& piece) const {
  Slots slots = piece.slots();
  if (of_another_graph()) {
    for (std::uint32_t& slot : slots) slot = slot == none ? none : new_slot_[slot];
  }
  for (const std::uint32_t position : pieces.at(piece.rank).gone) slots[position] = none;
  return slots;
}

void RowChanges::commit() noexcept {
  if (of_another_graph()) row_.seats = std::move(renumbered_);
  for (const std::uint32_t slot : vacated_) row_.seats[slot] = {};
  for (auto& [slot, preds] : rewired_) {
    row_.seats[slot].serial = graph_[slot].serial;
    row_.seats[slot].preds = std::move(preds);
  }
  if (of_another_graph()) row_.graph = std::const_pointer_cast<Graph>(graph_.shared_from_this());
  row_.graph_id = graph_.id();
  row_.version = graph_.version();
  row_.node_count = graph_.nodes().size;
}

}  // namespace cudag::detail
