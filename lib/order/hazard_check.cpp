#include "order/hazard_check.hpp"

#include <algorithm>
#include <bit>
#include <ranges>

#include "order/hazards.hpp"
#include "order/history.hpp"
#include "order/known_order.hpp"
#include "order/user_index.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

bool is_in_repeat(const Graph& graph) noexcept {
  const Graph* parent = graph.parent();
  return parent != nullptr &&
         ((*parent)[graph.parent_slot()].op.kind == NodeKind::repeat || is_in_repeat(*parent));
}

bool keeps_order(const Graph& graph, const AccessEdit& edit) {
  return edit.predecessor.slot == none ||
         (graph.contains(edit.predecessor) && graph.contains(edit.node) &&
          has_short_path(graph.topology(), edit.predecessor.slot, edit.node.slot));
}

bool has_only_full_edges(const Topology& topology, std::uint32_t slot) {
  bool full = true;
  const auto note = [&](const EdgeRecord& edge) { full = full && edge.kind == EdgeKind::full; };
  topology.for_each_in(slot, note);
  topology.for_each_out(slot, note);
  return full;
}

/// A predecessor whose only other successor, if any, follows the node directly, or `none`. Whatever is
/// ordered with it is ordered with the node. `a >> node >> b` leaves such an edge from `a` to `b`.
std::uint32_t predecessor_in_series(const Topology& topology, std::uint32_t slot) {
  std::uint32_t found = none;
  topology.for_each_in(slot, [&](const EdgeRecord& edge) {
    if (topology.out(edge.from).size > 2) return;
    bool in_series = true;
    topology.for_each_out(edge.from, [&](const EdgeRecord& other) {
      in_series = in_series && (other.to == slot || topology.find(slot, other.to) != none);
    });
    if (in_series) found = edge.from;
  });
  return has_only_full_edges(topology, slot) ? found : none;
}

/// A successor that has no other predecessor, or `none`. Whatever is ordered with it is ordered with the
/// node.
std::uint32_t successor_in_series(const Topology& topology, std::uint32_t slot) {
  std::uint32_t found = none;
  topology.for_each_out(slot, [&](const EdgeRecord& edge) {
    if (topology.in(edge.to).size == 1) found = edge.to;
  });
  return has_only_full_edges(topology, slot) ? found : none;
}

bool is_plain_buffer(const Binding& binding) noexcept {
  return binding.source->sort() == Resource::Sort::memory;
}

bool covers(const Use& outer, const Use& inner) noexcept {
  return outer.symbol == inner.symbol && outer.begin <= inner.begin && inner.end <= outer.end &&
         (outer.access == Access::write || outer.access == inner.access);
}

/// Whether the node touches nothing, or no more than its predecessor in series. Such a node can be in a
/// hazard only if that predecessor is too.
bool is_covered_by_predecessor(const Graph& graph, std::uint32_t slot) {
  std::vector<Use> own;
  append_uses(graph, slot, slot, Purpose::hazards, own);
  if (own.empty()) return true;
  const std::uint32_t predecessor = predecessor_in_series(graph.topology(), slot);
  if (predecessor == none) return false;
  // Some conflicts of captured nodes and allocations are tolerated, so such a predecessor proves nothing.
  const NodeRecord& record = graph[predecessor];
  if (record.body_list || record.op.kind == NodeKind::alloc || record.op.kind == NodeKind::free ||
      capture_of(record.op) != nullptr)
    return false;
  std::vector<Use> before;
  append_uses(graph, predecessor, predecessor, Purpose::hazards, before);
  return own.size() * before.size() <= threshold::most_compared_uses &&
         std::ranges::all_of(own, [&](const Use& inner) {
           return std::ranges::any_of(before, [&](const Use& outer) { return covers(outer, inner); });
         });
}

}  // namespace

/// Indexes which nodes touch which bytes, and the order among those nodes.
struct HazardCheck::Users {
  using Entry = UserIndex::Entry;

  explicit Users(const Graph& graph) : index{graph}, order{graph} {}

  /// Whether the uses in `gained` are proven to be ordered with all that conflict with them.
  bool prove_gained(const Graph& graph) {
    // Beyond this, the full check is cheaper.
    const std::size_t most_entries = 64 + std::size_t{4} * graph.nodes().size;
    std::ranges::sort(gained);
    involved.clear();
    for (auto first = gained.begin(), last = first; first != gained.end(); first = last) {
      const auto bytes_and_access = [](const Entry& e) {
        return std::tie(e.space, e.begin, e.end, e.access);
      };
      last = std::find_if(first, gained.end(),
                          [&](const Entry& e) { return bytes_and_access(e) != bytes_and_access(*first); });
      const std::size_t before = involved.size();
      index.append_conflicting(*first, involved);
      if (involved.size() == before) continue;
      involved.insert(involved.end(), first, last);
      // A write conflicts with its own entry, but a node is in no hazard with itself.
      if (std::ranges::all_of(std::span{involved}.subspan(before),
                              [&](const Entry& e) { return e.slot == first->slot; }))
        involved.resize(before);
      if (involved.size() > most_entries + gained.size()) return false;
    }
    if (involved.empty()) return true;
    const Topology& topology = graph.topology();
    std::ranges::sort(involved, {},
                      [&](const Entry& entry) { return std::pair{topology.rank(entry.slot), entry}; });
    involved.erase(std::ranges::unique(involved).begin(), involved.end());

    bool proven = true;
    History history{static_cast<std::uint32_t>(involved.size()),
                    [&](History::UseRef earlier, History::UseRef later) {
                      if (order.precedes(topology, earlier.position, later.position)) return true;
                      proven = proven && of_one_capture(graph, earlier.position, later.position);
                      return false;
                    }};
    for (const Entry& entry : involved) {
      history.add({.symbol = std::bit_cast<const Resource*>(entry.space),
                   .begin = entry.begin,
                   .end = entry.end,
                   .position = entry.slot,
                   .access = entry.access});
      if (!proven) return false;
    }
    return true;
  }

  UserIndex index;
  KnownOrder order;
  std::vector<Entry> gained;
  std::vector<Entry> involved;
};

HazardCheck::HazardCheck() noexcept = default;
HazardCheck::~HazardCheck() = default;

void HazardCheck::refuse_hazards(const Graph& graph) {
  graph.check_valid();
  check(graph, graph);
}

void HazardCheck::check(const Graph& top, const Graph& graph) {
  if (has_passed(graph)) return;
  const auto edits =
      std::exchange(graph_id_, 0) == graph.id() ? graph.access_edits_since(version_) : std::nullopt;
  try {
    edits ? check_edits(top, graph, *edits) : check_from_scratch(top, graph);
  } catch (...) {
    // The `Param`s of a refused graph must not be kept alive.
    params_.clear();
    param_list_.clear();
    bodies_.clear();
    throw;
  }
  graph_id_ = graph.id();
  version_ = graph.access_version();
  last_serial_ = graph.last_serial();
}

void HazardCheck::check_from_scratch(const Graph& top, const Graph& graph) {
  graph.log_access_edits();
  params_.clear();
  bodies_.clear();
  check_own_nodes(top, graph);
  graph.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
    if (record.body_list || !std::ranges::all_of(record.op.bindings, is_plain_buffer))
      check_bodies_and_watch(top, graph, slot);
  });
}

void HazardCheck::check_edits(const Graph& top, const Graph& graph, std::span<const AccessEdit> edits) {
  changed_.clear();
  for (const AccessEdit& edit : edits) {
    if (edit.predecessor.slot == none) changed_.push_back(edit.node.slot);
  }
  params_.append_users_of_set(changed_);
  params_.forget_sets();
  std::ranges::sort(changed_);
  changed_.erase(std::ranges::unique(changed_).begin(), changed_.end());

  // The proof does not tell even passes from odd ones.
  const bool proven = !is_in_repeat(graph) && std::ranges::all_of(edits, [&](const AccessEdit& edit) {
    return keeps_order(graph, edit);
  }) && prove_changed_nodes(graph);
  if (!proven) check_own_nodes(top, graph);
  for (const std::uint32_t slot : changed_) check_bodies_and_watch(top, graph, slot);
}

void HazardCheck::check_own_nodes(const Graph& top, const Graph& graph) {
  users_.reset();
  barriers_ = refuse_own_hazards(top, graph);
}

void HazardCheck::check_bodies_and_watch(const Graph& top, const Graph& graph, std::uint32_t slot) {
  const NodeRecord& record = graph[slot];
  if (record.op.enabled && record.body_list) {
    std::vector<std::unique_ptr<HazardCheck>>& checks = bodies_[slot];
    checks.resize(record.bodies().size());
    for (std::size_t i = 0; i < checks.size(); ++i) {
      if (!checks[i]) checks[i] = std::make_unique<HazardCheck>();
      checks[i]->check(top, *record.bodies()[i]);
      checks[i]->params_.append_watched(param_list_);
    }
  } else {
    bodies_.erase(slot);
  }
  AccessParams::append(record.op, param_list_);
  params_.assign(slot, param_list_);
  param_list_.clear();
}

void HazardCheck::add_new_nodes(const Graph& graph) {
  Slots added;
  std::ranges::copy_if(changed_, std::back_inserter(added),
                       [&](std::uint32_t slot) { return graph[slot].serial > last_serial_; });
  if (added.empty()) return;
  const Topology& topology = graph.topology();
  std::ranges::sort(added, {}, [&](std::uint32_t slot) { return topology.rank(slot); });
  if (users_) users_->order.add(topology, added);

  barriers_.resize(graph.slot_count());
  for (const std::uint32_t slot : added) barriers_[slot] = false;
  const auto is_barrier = [&](std::uint32_t slot) { return slot != none && barriers_[slot]; };
  for (const std::uint32_t slot : added) barriers_[slot] = is_barrier(predecessor_in_series(topology, slot));
  for (const std::uint32_t slot : added | std::views::reverse)
    barriers_[slot] = barriers_[slot] || is_barrier(successor_in_series(topology, slot));
  // Any other new node may be unordered with a barrier.
  const bool barriers_remain = std::ranges::all_of(added, [&](std::uint32_t slot) {
    return barriers_[slot] || predecessor_in_series(topology, slot) != none;
  });
  if (!barriers_remain) barriers_.assign(barriers_.size(), false);
}

bool HazardCheck::prove_changed_nodes(const Graph& graph) {
  add_new_nodes(graph);
  const auto is_in_doubt = [&](std::uint32_t slot) {
    if (!graph[slot].alive() || barriers_[slot]) return false;
    return graph[slot].serial <= last_serial_ || !is_covered_by_predecessor(graph, slot);
  };
  if (!users_ && std::ranges::none_of(changed_, is_in_doubt)) return true;
  if (changed_.size() > threshold::few_changed_nodes + graph.nodes().size / 8) return false;

  const bool is_new = !users_;
  if (is_new) users_ = std::make_unique<Users>(graph);
  std::vector<Users::Entry>& gained = users_->gained;
  gained.clear();
  for (const std::uint32_t slot : changed_) {
    const std::size_t size = gained.size();
    // A new node may reuse the slot of a node with equal uses. Its edges differ, so check all its uses again.
    if (is_new || graph[slot].serial > last_serial_) users_->index.forget(slot);
    users_->index.refresh(graph, slot, gained);
    if (gained.size() > size && !is_in_doubt(slot)) gained.resize(size);
  }
  return users_->prove_gained(graph);
}

}  // namespace cudag::detail
