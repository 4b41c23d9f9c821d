#include "pieces/spare_slots.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>

#include "kinds/launch_config.hpp"
#include "patch/match.hpp"

namespace cudag::detail {
namespace {

/// Walks back along a chain from `position`, and returns the first position that has a node. If there is
/// none, returns the vacant position at which the chain starts.
std::uint32_t past_vacancies(const Dag& dag, const Slots& slots, std::uint32_t position) noexcept {
  while (slots[position] == none && dag.preds(position).size() == 1 &&
         dag.preds(position)[0].kind == EdgeKind::full)
    position = dag.preds(position)[0].from;
  return position;
}

/// Whether the node at `position` has just the predecessors of its exec node, in their order.
bool has_same_edges(const Dag& dag, const Subgraph& nodes, std::uint32_t position) noexcept {
  const Slots& slots = nodes.slots();
  std::span<const Link> links = dag.preds(position);
  bool same = true;
  nodes.graph().topology().for_each_in(slots[position], [&](const EdgeRecord& edge) {
    const std::uint32_t from = nodes.position_of(edge.from);
    if (from == none) return;
    same = same && !links.empty() && links[0].kind == edge.kind &&
           from == (edge.kind == EdgeKind::full ? past_vacancies(dag, slots, links[0].from) : links[0].from);
    if (same) links = links.subspan(1);
  });
  return same && links.empty();
}

/// Whether all nodes have the predecessors of their exec nodes. That is the usual case, and is cheaper to
/// check than equal orders. If it held before, it can fail only at a touched position, or right after a
/// touched or vacant one.
bool has_same_edges(const Piece& piece, const Subgraph& nodes, const Touched& touched) noexcept {
  const Dag& dag = piece.program.bodies[0].dag;
  const Slots& slots = nodes.slots();
  for (std::uint32_t position = 0; position < slots.size(); ++position) {
    bool in_doubt = touched[position] || piece.likeness != Likeness::same_edges;
    for (const Link link : dag.preds(position)) in_doubt |= touched[link.from] || slots[link.from] == none;
    if (in_doubt && slots[position] != none && !has_same_edges(dag, nodes, position)) return false;
  }
  return true;
}

/// Proposes positions for new nodes. A wrong guess is harmless, since the order is checked afterwards.
class SlotAssigner {
 public:
  SlotAssigner(const Piece& piece, Subgraph& nodes, Slots newcomers, Touched& touched)
      : piece_{piece},
        nodes_{nodes},
        graph_{nodes.graph()},
        newcomers_{std::move(newcomers)},
        is_newcomer_(newcomers_.begin(), newcomers_.end()),
        touched_{touched} {}

  void assign_all() {
    Slots waiting;
    for (const std::uint32_t slot : newcomers_) {
      if (!splice(slot, Side::after) && !refill(slot)) waiting.push_back(slot);
    }
    for (const std::uint32_t slot : waiting | std::views::reverse) {
      if (!splice(slot, Side::before)) throw Refusal{text(graph_.label(slot), " is new")};
    }
  }

 private:
  enum class Side : unsigned char { before, after };
  static Side opposite(Side side) noexcept { return side == Side::after ? Side::before : Side::after; }

  /// The neighbours of a node that are to be in the piece.
  [[nodiscard]] Slots neighbours(std::uint32_t slot, Side side) const {
    Slots found;
    const auto note = [&](const EdgeRecord& edge) {
      const std::uint32_t other = side == Side::after ? edge.to : edge.from;
      if (nodes_.position_of(other) != none || is_newcomer_.contains(other)) found.push_back(other);
    };
    side == Side::after ? graph_.topology().for_each_out(slot, note)
                        : graph_.topology().for_each_in(slot, note);
    return found;
  }

  /// Remembers a negative answer, since many new nodes may have the same wide fork or join as their
  /// neighbour.
  [[nodiscard]] bool has_one_neighbour(std::uint32_t slot, Side side) {
    if (with_many_neighbours_.contains({slot, side})) return false;
    if (neighbours(slot, side).size() == 1) return true;
    with_many_neighbours_.emplace(slot, side);
    return false;
  }

  [[nodiscard]] std::uint32_t beside(std::uint32_t position, Side side) const noexcept {
    return side == Side::after ? piece_.chains[position].after : piece_.chains[position].before;
  }

  /// Whether the driver is likely to turn the node at `position` into one like `op`.
  [[nodiscard]] bool suits(std::uint32_t position, const Op& op) const {
    const Op& held = piece_.program.nodes[position].op;
    if (held.kind != op.kind) return false;
    return op.kind != NodeKind::kernel || has_variable_config(held) || has_variable_config(op) ||
           kernel_kind.obstacle({&held, held.fields.data()}, {&op, op.fields.data()}) == nullptr;
  }

  /// Puts a kernel on one side of its only neighbour, if that has no other on this side.
  bool splice(std::uint32_t slot, Side side) {
    const Op& op = graph_[slot].op;
    const Slots anchors = neighbours(slot, opposite(side));
    if (op.kind != NodeKind::kernel || anchors.size() != 1 || !has_one_neighbour(anchors[0], side))
      return false;
    const std::uint32_t anchor = nodes_.position_of(anchors[0]);
    if (anchor == none) return false;

    // Either what is beyond the anchor moves on, or the anchor moves back with what is behind it.
    std::uint32_t beyond = beside(anchor, side);
    std::uint32_t behind = anchor;
    const auto vacant_or_advance = [&](std::uint32_t& position, Side toward) {
      if (position != none && !suits(position, op)) position = none;
      if (position == none) return false;
      if (nodes_.slots()[position] == none) return true;
      position = beside(position, toward);
      return false;
    };
    while (beyond != none || behind != none) {
      if (vacant_or_advance(beyond, side)) return shift(slot, beside(anchor, side), side);
      if (vacant_or_advance(behind, opposite(side))) return shift(slot, anchor, opposite(side));
    }
    return false;
  }

  void place(std::uint32_t slot, std::uint32_t position) noexcept {
    nodes_.place(slot, position);
    touched_[position] = 1;
  }

  /// Puts `slot` at `position`, and pushes the others as far as the next vacancy.
  bool shift(std::uint32_t slot, std::uint32_t position, Side toward) noexcept {
    for (; slot != none; position = beside(position, toward)) {
      const std::uint32_t displaced = nodes_.slots()[position];
      place(slot, position);
      slot = displaced;
    }
    return true;
  }

  /// Puts a node where one with the same predecessors was.
  bool refill(std::uint32_t slot) {
    Slots wanted = neighbours(slot, Side::before);
    for (std::uint32_t& pred : wanted) pred = nodes_.position_of(pred);
    std::ranges::sort(wanted);
    while (first_vacant_ < piece_.size() && nodes_.slots()[first_vacant_] != none) ++first_vacant_;
    for (std::uint32_t position = first_vacant_; position < piece_.size(); ++position) {
      if (nodes_.slots()[position] != none || !suits(position, graph_[slot].op) ||
          wanted != placed_before(position))
        continue;
      place(slot, position);
      return true;
    }
    return false;
  }

  /// The positions before `position` that have a node, looking along chains through those that have none.
  [[nodiscard]] Slots placed_before(std::uint32_t position) const {
    const Dag& dag = piece_.program.bodies[0].dag;
    Slots found;
    for (const Link link : dag.preds(position)) {
      const std::uint32_t pred = past_vacancies(dag, nodes_.slots(), link.from);
      if (nodes_.slots()[pred] != none) found.push_back(pred);
    }
    std::ranges::sort(found);
    return found;
  }

  const Piece& piece_;
  Subgraph& nodes_;
  const Graph& graph_;
  Slots newcomers_;
  std::unordered_set<std::uint32_t> is_newcomer_;
  std::set<std::pair<std::uint32_t, Side>> with_many_neighbours_;
  std::uint32_t first_vacant_ = 0;  // No earlier position is vacant, or will become vacant.
  Touched& touched_;
};

}  // namespace

Likeness assign_positions(const Piece& piece, Subgraph& nodes, const Slots& newcomers, Touched& touched) {
  const Slots& slots = nodes.slots();
  if (std::ssize(newcomers) > std::ranges::count(slots, none))
    throw Refusal{text(nodes.graph().label(newcomers.back()), " is new")};
  if (!newcomers.empty()) SlotAssigner{piece, nodes, newcomers, touched}.assign_all();
  if (has_same_edges(piece, nodes, touched)) return Likeness::same_edges;

  std::vector<bool> live(slots.size());
  for (std::uint32_t position = 0; position < slots.size(); ++position)
    live[position] = slots[position] != none;
  const OrderChange change = compare_order(piece.program.bodies[0].dag, nodes.dag(), live, INT64_MAX);
  if (change.what == OrderChange::What::nothing) return Likeness::same_order;
  if (!newcomers.empty()) throw Refusal{text(nodes.graph().label(newcomers.front()), " is new")};
  const auto label = [&](std::uint32_t position) {
    return live[position] ? nodes.graph().label(slots[position]) : piece.program.label(position);
  };
  refuse_order(change.what, label(change.from), label(change.to));
}

}  // namespace cudag::detail
