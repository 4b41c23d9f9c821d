#include "pieces/piece_changes.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "patch/pairing.hpp"

namespace cudag::detail {
namespace {

/// Finds the piece in which a new node may take the exec node of a removed one, as it would in a whole exec.
class Vacancies {
 public:
  Vacancies(const PieceSequence& sequence, const std::map<std::uint32_t, PieceChanges>& changes)
      : sequence_{sequence} {
    for (const auto& [rank, piece] : changes) {
      for (const std::uint32_t position : piece.gone) add(*sequence.pieces[rank], position);
    }
  }

  /// Claims a vacancy in a piece of rank `latest` at most, and returns that rank. Without one, returns
  /// `earliest`, which is the rank of the node's last predecessor or `none`.
  std::uint32_t claim(const NodeRecord& node, std::uint32_t earliest, std::uint32_t latest) {
    if (earliest != none && (take(inner_, node, earliest, earliest) != none || earliest >= latest))
      return earliest;
    if (!std::exchange(knows_old_roots_, true)) add_old_roots();
    const std::uint32_t rank = take(roots_, node, earliest == none ? 0 : earliest + 1, latest);
    return rank == none ? earliest : rank;
  }

 private:
  using Set = std::multiset<std::tuple<NodeKind, std::string_view, std::uint32_t>>;

  void add(const Piece& piece, std::uint32_t position) {
    const ExecNode& exec_node = piece.program.nodes[position];
    Set& set = piece.program.bodies[0].dag.preds(position).empty() ? roots_ : inner_;
    set.emplace(exec_node.op.kind, exec_node.name, piece.rank);
  }

  void add_old_roots() {
    for (const auto& piece : sequence_.pieces) {
      const Program& program = piece->program;
      if (program.removed_count <= piece->spares) continue;
      for (std::uint32_t position = 0; position < piece->size(); ++position) {
        if (program.bodies[0].dag.preds(position).empty() && program.nodes[position].removed())
          add(*piece, position);
      }
    }
  }

  static std::uint32_t take(Set& set, const NodeRecord& node, std::uint32_t first, std::uint32_t last) {
    const auto found = set.lower_bound({node.op.kind, node.name, first});
    if (found == set.end() || *found > Set::value_type{node.op.kind, node.name, last}) return none;
    return std::get<std::uint32_t>(set.extract(found).value());
  }

  const PieceSequence& sequence_;
  Set roots_;  // The vacancies that have no predecessor in their piece.
  Set inner_;  // The other vacancies, if this update makes them.
  bool knows_old_roots_ = false;
};

bool are_same_set(SmallVector<Link, 2> a, SmallVector<Link, 2> b) {
  std::ranges::sort(a);
  std::ranges::sort(b);
  return std::ranges::equal(a, b);
}

}  // namespace

SequenceChanges::SequenceChanges(PieceSequence& sequence, const Graph& graph)
    : sequence_{sequence}, graph_{graph} {
  if (of_another_graph()) {
    pair_by_name();
    for (const auto& piece : sequence.pieces) pieces[piece->rank];
    graph.for_each_node([this](std::uint32_t slot, const NodeRecord&) { look_at(slot); });
  } else {
    if (sequence.places.size() < graph.slot_count()) sequence.places.resize(graph.slot_count());
    graph.for_each_edited(sequence.version, [this](std::uint32_t slot, const NodeRecord&) { look_at(slot); });
    for (const auto& piece : sequence.pieces) {
      if (piece->program.params.any_set() || piece->program.resources_released) pieces[piece->rank];
    }
  }
  place_newcomers();
  if (sequence.pieces.empty()) return;
  for (const auto& [slot, preds] : rewired_)
    graph.topology().for_each_in(slot, [this](const EdgeRecord& edge) { check_edge(edge); });
  // A successor cannot tell a new node from the one that had its slot.
  for (const std::uint32_t slot : newcomers_) {
    graph.topology().for_each_out(slot, [this](const EdgeRecord& edge) {
      check_edge(edge);
      if (const PieceSequence::NodePlace& place = place_of(edge.to); place.piece != nullptr)
        note_difference(place);
    });
  }
}

void SequenceChanges::pair_by_name() {
  const Slots old_slots = sequence_.slots();
  NodesByName unpaired;
  for (const std::uint32_t slot : old_slots | std::views::reverse) {
    const PieceSequence::NodePlace& place = sequence_.places[slot];
    unpaired.prepend(place.piece->program.nodes[place.position].name, slot);
  }
  renumbered_.resize(graph_.slot_count());
  new_slot_.assign(sequence_.places.size(), none);
  if (old_slots.empty()) return;
  graph_.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
    const std::uint32_t old_slot = unpaired.take(record.name);
    if (old_slot == none) return;
    new_slot_[old_slot] = slot;
    renumbered_[slot] = sequence_.places[old_slot];
    renumbered_[slot].serial = record.serial;
  });
  for (const std::uint32_t old_slot : old_slots) {
    if (new_slot_[old_slot] == none) {
      lose(sequence_.places[old_slot]);
      continue;
    }
    for (Link& link : renumbered_[new_slot_[old_slot]].preds) link.from = new_slot_[link.from];
  }
}

const PieceSequence::NodePlace& SequenceChanges::place_of(std::uint32_t slot) const noexcept {
  static const PieceSequence::NodePlace empty;
  const PieceSequence::NodePlace& place = of_another_graph() ? renumbered_[slot] : sequence_.places[slot];
  return place.serial == graph_[slot].serial ? place : empty;
}

void SequenceChanges::lose(const PieceSequence::NodePlace& place) {
  PieceChanges& changes = pieces[place.piece->rank];
  changes.gone.push_back(place.position);
  changes.rewired = true;
  note_difference(place);
}

void SequenceChanges::note_difference(const PieceSequence::NodePlace& place) {
  differing_.push_back(place.piece->source().ids[place.position].slot);
}

void SequenceChanges::look_at(std::uint32_t slot) {
  const NodeRecord& record = graph_[slot];
  const PieceSequence::NodePlace& place = places()[slot];
  const bool stays = place.piece != nullptr && place.serial == record.serial;
  if (place.piece != nullptr && !stays) {
    lose(place);
    vacated_.push_back(slot);
  }
  if (!record.alive()) return;
  if (record.address_sets > 0 || record.body_list) may_have_addresses_ = true;
  SmallVector<Link, 2> preds;
  graph_.topology().for_each_in(slot,
                                [&](const EdgeRecord& edge) { preds.push_back({edge.from, edge.kind}); });
  if (stays) {
    PieceChanges& changes = pieces[place.piece->rank];
    changes.edited.push_back({place.position, slot});
    const bool same_preds = std::ranges::equal(preds, place.preds);
    if (!same_preds ||
        (of_another_graph() && record.op.kind != place.piece->program.nodes[place.position].op.kind))
      note_difference(place);
    if (same_preds) return;
    changes.rewired = true;
    edges_differ_ = edges_differ_ || !are_same_set(preds, place.preds);
  } else {
    newcomers_.push_back(slot);
  }
  rewired_.emplace_back(slot, std::move(preds));
}

std::uint32_t SequenceChanges::rank_of(std::uint32_t slot) const {
  if (const Piece* piece = place_of(slot).piece) return piece->rank;
  const auto found = rank_of_newcomer_.find(slot);
  return found == rank_of_newcomer_.end() ? none : found->second;
}

void SequenceChanges::place_newcomers() {
  if (newcomers_.empty()) return;
  if (sequence_.pieces.empty()) {
    pieces[0].newcomers = newcomers_;
    pieces[0].obstacle = text(graph_.label(newcomers_[0]), " is new");
    return;
  }
  const Topology& topology = graph_.topology();
  std::ranges::sort(newcomers_, {}, [&](std::uint32_t slot) { return topology.rank(slot); });
  // The last piece that each new node can be in without an edge that leads back.
  std::unordered_map<std::uint32_t, std::uint32_t> latest;
  const auto first_successor = [&](std::uint32_t slot) {
    std::uint32_t rank = sequence_.pieces.back()->rank;
    topology.for_each_out(slot, [&](const EdgeRecord& edge) {
      const std::uint32_t placed = rank_of(edge.to);
      rank = std::min(rank, placed != none ? placed : latest[edge.to]);
    });
    return rank;
  };
  for (const std::uint32_t slot : newcomers_ | std::views::reverse) latest[slot] = first_successor(slot);

  // A new node goes where a similar one was removed, or else into the piece of its last predecessor. A node
  // with no old predecessor goes into the piece of its first successor.
  Vacancies vacancies{sequence_, pieces};
  for (const std::uint32_t slot : newcomers_) {
    std::uint32_t earliest = none;
    topology.for_each_in(slot, [&](const EdgeRecord& edge) {
      const std::uint32_t rank = rank_of(edge.from);
      if (rank != none) earliest = earliest == none ? rank : std::max(earliest, rank);
    });
    const std::uint32_t rank = vacancies.claim(graph_[slot], earliest, latest[slot]);
    if (rank != none) rank_of_newcomer_[slot] = rank;
  }
  for (const std::uint32_t slot : newcomers_ | std::views::reverse)
    rank_of_newcomer_.try_emplace(slot, first_successor(slot));
  for (const std::uint32_t slot : newcomers_) {
    PieceChanges& changes = pieces[rank_of_newcomer_[slot]];
    changes.newcomers.push_back(slot);
    changes.rewired = true;
  }
}

void SequenceChanges::check_edge(const EdgeRecord& edge) {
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

Slots SequenceChanges::staying_in(const Piece& piece) const {
  Slots slots = piece.slots();
  if (of_another_graph()) {
    for (std::uint32_t& slot : slots) slot = slot == none ? none : new_slot_[slot];
  }
  if (const auto changes = pieces.find(piece.rank); changes != pieces.end()) {
    for (const std::uint32_t position : changes->second.gone) slots[position] = none;
  }
  return slots;
}

Slots SequenceChanges::members(std::uint32_t rank) const {
  Slots slots = sequence_.pieces.empty() ? Slots{} : staying_in(*sequence_.pieces[rank]);
  std::erase(slots, none);
  if (const auto changes = pieces.find(rank); changes != pieces.end())
    std::ranges::copy(changes->second.newcomers, std::back_inserter(slots));
  return slots;
}

Slots SequenceChanges::with_other_edges() const {
  Slots slots;
  for (const auto& [slot, preds] : rewired_) slots.push_back(slot);
  for (const std::uint32_t slot : newcomers_)
    graph_.topology().for_each_out(slot, [&](const EdgeRecord& edge) { slots.push_back(edge.to); });
  for (const std::uint32_t old_slot : differing_) {
    for (const Link link : sequence_.places[old_slot].preds) {
      if (graph_[link.from].alive()) slots.push_back(link.from);
    }
  }
  return slots;
}

void SequenceChanges::commit() noexcept {
  if (of_another_graph()) sequence_.places = std::move(renumbered_);
  for (const std::uint32_t slot : vacated_) sequence_.places[slot] = {};
  for (auto& [slot, preds] : rewired_) {
    sequence_.places[slot].serial = graph_[slot].serial;
    sequence_.places[slot].preds = std::move(preds);
  }
  if (of_another_graph()) sequence_.graph = std::const_pointer_cast<Graph>(graph_.shared_from_this());
  sequence_.graph_id = graph_.id();
  sequence_.version = graph_.version();
  sequence_.node_count = graph_.nodes().size;
}

}  // namespace cudag::detail
