#include "graph/graph.hpp"

#include <algorithm>
#include <cudag/graph_def.hpp>

#include "graph/algorithms.hpp"
#include "graph/kind.hpp"
#include "graph/symbols.hpp"
#include "support/fail.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

std::size_t size_with_bodies(const NodeRecord& record) noexcept {
  std::size_t size = 1;
  for (const GraphPtr& body : record.bodies()) size += body->total_size();
  return size;
}

/// Appends `entry`, and first drops the older half of a full log. A log that cannot grow is emptied, which
/// its readers notice.
template <class Entry>
[[gnu::always_inline]] inline void append_bounded(std::vector<Entry>& log, const Entry& entry,
                                                  std::size_t nodes) noexcept {
  if (log.size() >= threshold::shortest_log + nodes / 4)
    log.erase(log.begin(), log.end() - std::ssize(log) / 2);
  try {
    log.push_back(entry);
  } catch (const std::bad_alloc&) {
    log.clear();
  }
}

}  // namespace

Graph::Graph() : id_{unique_number()} {}

Graph::~Graph() {
  if (!has_bodies_) return;
  for_each_node([](std::uint32_t, const NodeRecord& record) {
    for (const GraphPtr& body : record.bodies()) body->parent_ = nullptr;
  });
}

std::size_t Graph::depth() const noexcept { return parent_ == nullptr ? 0 : parent_->depth() + 1; }

std::size_t Graph::height() const noexcept {
  std::size_t height = 0;
  for_each_node([&](std::uint32_t, const NodeRecord& record) {
    for (const GraphPtr& body : record.bodies()) height = std::max(height, body->height() + 1);
  });
  return height;
}

std::string Graph::label(std::uint32_t slot) const {
  return node_label(records_[slot].name, records_[slot].op, slot);
}

void Graph::refuse_invalid() {
  fail(Errc::destroyed_node, "this graph was the body of a node that has been destroyed");
}

NodeRecord& Graph::reuse_free_slot(Op&& op) noexcept {
  NodeRecord& record = records_[free_];
  free_ = record.links.next;
  record.op = std::move(op);
  return record;
}

void check_ready(const Graph& graph) {
  graph.check_valid();
  if (graph.capturing()) fail(Errc::capture, "a capture into this graph is still open: end it first");
}

void check_depth(const Graph& graph, std::size_t levels_added) {
  if (graph.depth() + levels_added > max_depth) {
    fail(Errc::unsupported, "bodies would nest ", graph.depth() + levels_added, " deep, and the limit is ",
         max_depth);
  }
}

void Graph::add_condition(ResourcePtr condition) {
  check_valid();
  if (conditions_.size() == conditions_.capacity()) drop_forgotten_conditions();
  conditions_.push_back(std::move(condition));
  ++conditions_made_;
  note_topology_edit();
}

void Graph::drop_forgotten_conditions() {
  // Keep the copied conditions, since `counterpart` can still return them.
  std::erase_if(conditions_, [this](const ResourcePtr& condition) {
    return condition.use_count() == 1 && as<ConditionSymbol>(condition).index >= copied_conditions_;
  });
  conditions_.reserve(2 * conditions_.size());  // Doubling amortizes the cost of this scan.
}

void Graph::remove(std::uint32_t slot) noexcept {
  note_accesses(slot);
  if (logs_topology_.load(std::memory_order_relaxed))
    topology_.for_each_out(slot, [this](const EdgeRecord& edge) { edit_keeping_accesses(edge.to); });
  while (topology_.in(slot).head != none) topology_.erase(topology_.in(slot).head);
  while (topology_.out(slot).head != none) topology_.erase(topology_.out(slot).head);
  unlink<&NodeRecord::links>(live_, records_, slot);

  // The node's resources are destroyed last, since a user's destructor may reenter this graph.
  NodeRecord& record = records_[slot];
  const NodeRecord gone = std::exchange(record, {});
  record.stamp = gone.stamp;
  record.generation = gone.generation + 1;
  // A slot that has run out of generations is never used again.
  if (record.generation != UINT32_MAX) record.links.next = std::exchange(free_, slot);

  const std::size_t removed = size_with_bodies(gone);
  for (Graph* graph = this; graph != nullptr; graph = graph->parent_) graph->total_size_ -= removed;
  for (const GraphPtr& body : gone.bodies()) body->invalidate();
}

void Graph::invalidate() noexcept {
  parent_ = nullptr;
  valid_ = false;
  note_topology_edit();
  while (live_.tail != none) remove(live_.tail);
  conditions_.clear();
}

void Graph::remove_keeping_order(std::uint32_t slot) noexcept {
  bool plain = info(records_[slot].op.kind).toggle == Toggle::patch;
  const auto note = [&](const EdgeRecord& edge) { plain = plain && edge.kind == EdgeKind::full; };
  topology_.for_each_in(slot, note);
  topology_.for_each_out(slot, note);
  if (plain) {
    edit_keeping_accesses(slot);
  } else {
    note_topology_edit_at(slot);
  }
  remove(slot);
}

void Graph::destroy(std::uint32_t slot) noexcept {
  if (topology_.in(slot).size > 0 && topology_.out(slot).size > 0) {
    note_topology_edit_at(slot);
    note_order_through(slot);
  }
  remove_keeping_order(slot);
}

void Graph::bypass(std::uint32_t slot) {
  // Adding edges may move the edge records, so the neighbours are listed first.
  std::vector<std::uint32_t> before;
  std::vector<std::uint32_t> after;
  topology_.for_each_in(slot, [&](const EdgeRecord& edge) { before.push_back(edge.from); });
  topology_.for_each_out(slot, [&](const EdgeRecord& edge) { after.push_back(edge.to); });

  Undo undo{*this};
  std::vector<std::uint32_t> too_weak;
  for (const std::uint32_t from : before) {
    for (const std::uint32_t to : after) {
      const std::uint32_t edge = topology_.find(from, to);
      if (edge == none) {
        if (!topology_.add(from, to, EdgeKind::full, ++serial_)) refuse_cycle(from, to);
      } else if (topology_.edge(edge).kind != EdgeKind::full) {
        too_weak.push_back(edge);
      }
    }
  }
  undo.keep();
  for (const std::uint32_t edge : too_weak) set_edge_kind(edge, EdgeKind::full);
  remove_keeping_order(slot);
}

void Graph::truncate(std::uint64_t serial) noexcept {
  const List& edges = topology_.all();
  while (edges.tail != none && topology_.edge(edges.tail).serial > serial) disconnect(edges.tail);
  while (live_.tail != none && records_[live_.tail].serial > serial) {
    note_topology_edit_at(live_.tail);
    remove(live_.tail);
  }
}

void Graph::note_order_through(std::uint32_t slot) noexcept {
  if (std::uint64_t{topology_.in(slot).size} * topology_.out(slot).size > threshold::most_logged_pairs) {
    note_accesses(slot);
    access_log_.clear();  // Readers check the whole graph instead.
    return;
  }
  topology_.for_each_in(slot, [&](const EdgeRecord& in) {
    topology_.for_each_out(slot, [&](const EdgeRecord& out) { note_lost_order(in.from, out.to); });
  });
}

void Graph::log_access_edit(std::uint32_t slot, std::uint32_t predecessor) noexcept {
  append_bounded(access_log_, {id_of(slot), predecessor == none ? NodeId{} : id_of(predecessor)}, live_.size);
  ++access_version_;
  if (parent_ != nullptr) parent_->note_accesses(parent_slot_);
}

NodeRecord& Graph::edit_keeping_accesses(std::uint32_t slot) noexcept {
  NodeRecord& record = edit_arguments(slot);
  for (Graph* graph = this; graph != nullptr; graph = graph->parent_) graph->other_version_ = graph->version_;
  return record;
}

[[gnu::hot]] NodeRecord& Graph::edit_arguments(std::uint32_t slot) noexcept {
  append_bounded(log_, slot, live_.size);
  NodeRecord& record = records_[slot];
  record.stamp = ++version_;
  if (parent_ == nullptr) return record;
  // An exec holds unrolled copies of a repeat node's body, which an update of arguments alone would miss.
  const bool copied = parent_->records_[parent_slot_].op.kind == NodeKind::repeat;
  copied ? parent_->edit_keeping_accesses(parent_slot_) : parent_->edit_arguments(parent_slot_);
  return record;
}

void Graph::begin_capture() noexcept {
  ++open_captures_;
  note_topology_edit();  // Raise the version, so that the next update notices the open capture.
}

void Graph::disconnect(std::uint32_t edge) noexcept {
  const EdgeRecord& record = topology_.edge(edge);
  note_topology_edit_at(record.to);
  note_lost_order(record.from, record.to);
  topology_.erase(edge);
}

void Graph::set_edge_kind(std::uint32_t edge, EdgeKind kind) {
  const EdgeRecord& record = topology_.edge(edge);
  if (record.kind == kind) return;
  check_edge_kind(record.from, record.to, kind);
  topology_.set_kind(edge, kind);
  note_topology_edit_at(record.to);
  note_lost_order(record.from, record.to);
}

void Graph::check_edge_kind(std::uint32_t from, std::uint32_t to, EdgeKind kind) const {
  if (kind == EdgeKind::full) return;
  if (records_[from].op.kind != NodeKind::kernel || records_[to].op.kind != NodeKind::kernel) {
    fail(Errc::bad_argument, "cannot add a ", to_string(kind), " edge ", label(from), " -> ", label(to),
         ": only kernel nodes take one");
  }
}

void Graph::refuse_cycle(std::uint32_t from, std::uint32_t to) const {
  constexpr std::size_t shown_at_each_end = 8;
  const auto bare = [this](std::uint32_t slot) {
    return records_[slot].name.empty() ? label(slot) : records_[slot].name;
  };
  const std::vector<std::uint32_t> path = shortest_path(topology_, to, from);
  std::string cycle;
  for (std::size_t i = 0; i < path.size(); ++i) {
    if (i < shown_at_each_end || i + shown_at_each_end >= path.size()) {
      cycle += text(bare(path[i]), " -> ");
    } else if (i == shown_at_each_end) {
      cycle += text("(", path.size() - 2 * shown_at_each_end, " more) -> ");
    }
  }
  fail(Errc::cycle, "cannot add edge ", label(from), " -> ", label(to), ": it closes the cycle ", cycle,
       bare(to));
}

}  // namespace cudag::detail
