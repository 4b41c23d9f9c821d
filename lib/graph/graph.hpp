#pragma once

#include <atomic>
#include <boost/core/noncopyable.hpp>
#include <cudag/detail/op.hpp>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/node_index.hpp"
#include "graph/topology.hpp"

namespace cudag::detail {

using GraphPtr = std::shared_ptr<Graph>;

struct NodeRecord {
  NodeRecord() noexcept {}
  explicit NodeRecord(Op&& operation) noexcept : op{std::move(operation)} {}

  [[nodiscard]] bool alive() const noexcept { return serial != 0; }
  [[nodiscard]] std::span<const GraphPtr> bodies() const noexcept {
    return body_list ? *body_list : std::span<const GraphPtr>{};
  }

  Op op;
  std::string name;
  std::unique_ptr<std::vector<GraphPtr>> body_list;
  std::uint64_t serial = 0;  ///< Rises with creation order. 0 while the slot is free.
  std::uint64_t stamp = 0;   ///< The graph's version at the last edit of this node or its bodies.
  Links links;
  std::uint32_t generation = 0;
  std::uint32_t address_sets = 0;  ///< Counts the edits that may have given the node a new pointer.
};

/// An edit that can introduce a hazard.
struct AccessEdit {
  NodeId node;  ///< If `predecessor` is unset, this node was added or removed, or its accesses changed.
  NodeId predecessor;  ///< If set, an edge or a node that ordered this node before `node` was removed.
};

/// The model behind a `GraphDef`: a registry of nodes, their edges, and a log of edits.
class Graph : public std::enable_shared_from_this<Graph>, boost::noncopyable {
 public:
  Graph();
  ~Graph();

  /// A number that identifies the graph, and is never reused in this process.
  [[nodiscard]] std::uint64_t id() const noexcept { return id_; }
  /// The `id` of the graph that this one is a copy of, or 0.
  [[nodiscard]] std::uint64_t origin() const noexcept { return origin_; }
  /// In a copy, the last serial and the number of conditions that came from the original.
  [[nodiscard]] std::uint64_t copied_serial() const noexcept { return copied_serial_; }
  [[nodiscard]] std::size_t copied_conditions() const noexcept { return valid_ ? copied_conditions_ : 0; }
  [[nodiscard]] bool valid() const noexcept { return valid_; }
  /// For a body, the graph around it and the slot of the node that holds it.
  [[nodiscard]] const Graph* parent() const noexcept { return parent_; }
  [[nodiscard]] std::uint32_t parent_slot() const noexcept { return parent_slot_; }
  [[nodiscard]] const Graph& root() const noexcept { return parent_ == nullptr ? *this : parent_->root(); }
  /// The number of nodes, with those of all bodies.
  [[nodiscard]] std::size_t total_size() const noexcept { return total_size_; }
  [[nodiscard]] std::size_t depth() const noexcept;
  [[nodiscard]] std::size_t height() const noexcept;

  [[nodiscard]] const List& nodes() const noexcept { return live_; }
  [[nodiscard]] const Topology& topology() const noexcept { return topology_; }
  [[nodiscard]] std::uint32_t slot_count() const noexcept { return records_.size(); }
  [[nodiscard]] std::uint64_t last_serial() const noexcept { return serial_; }
  [[nodiscard]] const NodeRecord& operator[](std::uint32_t slot) const noexcept { return records_[slot]; }
  [[nodiscard]] NodeId id_of(std::uint32_t slot) const noexcept { return {slot, records_[slot].generation}; }
  [[nodiscard]] bool contains(NodeId node) const noexcept {
    return node.slot < records_.size() && records_[node.slot].generation == node.generation &&
           records_[node.slot].alive();
  }

  /// The conditions that this graph created, in creation order. Some that nothing refers to may be missing.
  [[nodiscard]] std::span<const ResourcePtr> conditions() const noexcept { return conditions_; }
  [[nodiscard]] std::size_t conditions_made() const noexcept { return conditions_made_; }

  /// Calls `visit(slot, record)` in creation order.
  template <class F>
  void for_each_node(F visit) const {
    for (auto slot = live_.head; slot != none; slot = records_[slot].links.next) visit(slot, records_[slot]);
  }

  /// How messages name a node.
  [[nodiscard]] std::string label(std::uint32_t slot) const;

  /// Throws `Errc::destroyed_node` for a body whose node is gone.
  void check_valid() const {
    if (!valid_) refuse_invalid();
  }

  NodeId add(Op&& op);
  NodeId add(Op&& op, std::vector<GraphPtr> bodies);
  void add_condition(ResourcePtr condition);
  void replace_body(std::uint32_t slot, GraphPtr body) noexcept;
  void destroy(std::uint32_t slot) noexcept;
  void bypass(std::uint32_t slot);

  /// Logs an edit of the node, and returns its record for editing.
  NodeRecord& edit(std::uint32_t slot) noexcept {
    note_accesses(slot);
    return edit_keeping_accesses(slot);
  }

  /// As `edit`, where the node goes on touching the same bytes in the same way.
  NodeRecord& edit_keeping_accesses(std::uint32_t slot) noexcept;

  /// As `edit`, where only the bytes of a kernel's plain arguments change.
  NodeRecord& edit_arguments(std::uint32_t slot) noexcept;

  /// As `edit_arguments`, where one buffer argument is also replaced by another.
  NodeRecord& edit_buffers(std::uint32_t slot) noexcept {
    note_accesses(slot);
    NodeRecord& record = edit_arguments(slot);
    for (Graph* graph = this; graph != nullptr; graph = graph->parent_)
      graph->swap_version_ = graph->version_;
    return record;
  }

  /// Adds an edge unless it is there, and returns whether it did. Throws `Errc::cycle`.
  bool connect(std::uint32_t from, std::uint32_t to, EdgeKind kind = EdgeKind::full);
  void disconnect(std::uint32_t edge) noexcept;
  void set_edge_kind(std::uint32_t edge, EdgeKind kind);

  /// Removes the nodes and edges that were added during its lifetime, unless `keep` is called.
  class Undo : boost::noncopyable {
   public:
    explicit Undo(Graph& graph) noexcept : graph_{&graph}, serial_{graph.serial_} {}
    ~Undo() {
      if (graph_ != nullptr) graph_->truncate(serial_);
    }
    void keep() noexcept { graph_ = nullptr; }

   private:
    Graph* graph_;
    std::uint64_t serial_;
  };

  /// Rises at every edit of this graph or its bodies.
  [[nodiscard]] std::uint64_t version() const noexcept { return version_; }

  /// Whether the topology has changed since `version`. Changing a node does not count, and neither does
  /// removing a kernel, copy or fill in a way that keeps the order among the other nodes.
  [[nodiscard]] bool topology_changed_since(std::uint64_t version) const noexcept {
    return topology_version_ > version;
  }

  /// From now on, a node also counts as edited when it is added, or when an edge into it changes.
  void log_topology_edits() const noexcept { logs_topology_.store(true, std::memory_order_relaxed); }

  /// Whether every edit since `version` came through `edit_arguments` or `edit_buffers`.
  [[nodiscard]] bool only_arguments_since(std::uint64_t version) const noexcept {
    return other_version_ <= version;
  }
  [[nodiscard]] bool buffers_swapped_since(std::uint64_t version) const noexcept {
    return swap_version_ > version;
  }

  /// Calls `visit(slot, record)` once for each node edited or removed since `version`, in time that is in
  /// proportion to the edits. Unless `log_topology_edits` was called, the topology must not have
  /// changed since `version`.
  template <class F>
  void for_each_edited(std::uint64_t version, F visit) const {
    const std::uint64_t log_start = version_ - log_.size();
    if (version < log_start) {
      for (std::uint32_t slot = 0; slot < records_.size(); ++slot) {
        if (records_[slot].stamp > version) visit(slot, records_[slot]);
      }
      return;
    }
    for (; version < version_; ++version) {
      const std::uint32_t slot = log_[version - log_start];
      if (records_[slot].stamp == version + 1) visit(slot, records_[slot]);
    }
  }

  /// From now on, keeps a bounded log of `AccessEdit`s. The log of all edits cannot serve, since a loop that
  /// sets numbers fills it, and it does not say which edges are gone.
  void log_access_edits() const noexcept { logs_accesses_.store(true, std::memory_order_relaxed); }

  /// Counts the logged `AccessEdit`s. One in a body counts as an edit of the node that holds the body.
  [[nodiscard]] std::uint64_t access_version() const noexcept { return access_version_; }

  /// The entries after that `access_version`, or nothing if the log does not have them all.
  [[nodiscard]] std::optional<std::span<const AccessEdit>> access_edits_since(
      std::uint64_t version) const noexcept {
    if (access_version_ - version > access_log_.size()) return std::nullopt;
    return std::span{access_log_}.last(access_version_ - version);
  }

  void begin_capture() noexcept;
  void end_capture() noexcept { --open_captures_; }
  [[nodiscard]] bool capturing() const noexcept { return open_captures_ > 0; }

  /// Allocations that earlier captures made and did not free, for later captures to recognise.
  std::vector<ResourcePtr> captured_allocations;

  /// For graph/lookup: the nodes by the hash of their name, and by the origin of each graph inside them.
  NodeIndex by_name;
  NodeIndex by_origin;

 private:
  friend class Cloner;

  void note_topology_edit() noexcept {
    topology_version_ = other_version_ = ++version_;
    log_.clear();
    if (parent_ != nullptr) parent_->edit_keeping_accesses(parent_slot_);
  }
  void note_topology_edit_at(std::uint32_t slot) noexcept {
    if (!logs_topology_.load(std::memory_order_relaxed)) return note_topology_edit();
    edit_keeping_accesses(slot);
    topology_version_ = version_;
  }
  void note_accesses(std::uint32_t slot) noexcept {
    if (logs_accesses_.load(std::memory_order_relaxed)) log_access_edit(slot, none);
  }
  void note_lost_order(std::uint32_t from, std::uint32_t to) noexcept {
    if (logs_accesses_.load(std::memory_order_relaxed)) log_access_edit(to, from);
  }
  void note_order_through(std::uint32_t slot) noexcept;
  void log_access_edit(std::uint32_t slot, std::uint32_t predecessor) noexcept;
  NodeRecord& reuse_free_slot(Op&& op) noexcept;
  void enlist(NodeRecord& record, std::uint32_t slot) noexcept {
    link_back<&NodeRecord::links>(live_, records_, record, slot);
    for (Graph* graph = this; graph != nullptr; graph = graph->parent_) ++graph->total_size_;
  }
  void remove(std::uint32_t slot) noexcept;
  void remove_keeping_order(std::uint32_t slot) noexcept;
  void truncate(std::uint64_t serial) noexcept;
  void invalidate() noexcept;
  void drop_forgotten_conditions();
  void adopt_bodies(std::uint32_t slot) noexcept;
  void check_edge_kind(std::uint32_t from, std::uint32_t to, EdgeKind kind) const;
  [[noreturn]] static void refuse_invalid();
  [[noreturn]] void refuse_cycle(std::uint32_t from, std::uint32_t to) const;

  ChunkedVector<NodeRecord> records_;
  Topology topology_;
  List live_;
  std::uint32_t free_ = none;
  std::uint64_t serial_ = 0;
  std::vector<ResourcePtr> conditions_;
  std::size_t conditions_made_ = 0;

  // The slots of the latest edits, one for each version. It is bounded, and a reader that is older
  // than the log scans the stamps instead.
  std::vector<std::uint32_t> log_;
  std::uint64_t version_ = 0;
  std::uint64_t topology_version_ = 0;
  std::uint64_t other_version_ = 0;
  std::uint64_t swap_version_ = 0;
  std::vector<AccessEdit> access_log_;
  std::uint64_t access_version_ = 0;

  std::uint64_t id_;
  std::uint64_t origin_ = 0;
  std::uint64_t copied_serial_ = 0;
  std::size_t copied_conditions_ = 0;
  Graph* parent_ = nullptr;
  std::size_t total_size_ = 0;
  std::uint32_t parent_slot_ = none;
  int open_captures_ = 0;
  bool valid_ = true;
  bool has_bodies_ = false;
  // Several execs may be updated from one graph at once.
  mutable std::atomic<bool> logs_topology_ = false;
  mutable std::atomic<bool> logs_accesses_ = false;
};

// `add` and `connect` are the whole cost of describing a graph, so they are inlined into the builders.

[[gnu::always_inline]] inline NodeId Graph::add(Op&& op) {
  check_valid();
  const std::uint32_t slot = free_ == none ? records_.size() : free_;
  topology_.open(slot);
  NodeRecord& record = free_ == none ? records_.emplace_back(std::move(op)) : reuse_free_slot(std::move(op));
  record.serial = ++serial_;
  enlist(record, slot);
  note_topology_edit_at(slot);
  note_accesses(slot);
  return {slot, record.generation};
}

[[gnu::always_inline]] inline bool Graph::connect(std::uint32_t from, std::uint32_t to, EdgeKind kind) {
  if (from == to) refuse_cycle(from, to);
  if (kind != EdgeKind::full) check_edge_kind(from, to, kind);
  if (topology_.find(from, to) != none) return false;
  if (!topology_.add(from, to, kind, ++serial_)) refuse_cycle(from, to);
  note_topology_edit_at(to);
  return true;
}

/// How `clone` treats allocation and free nodes. With `leave_out` they become empty nodes, and the copy uses
/// the original's graph buffers.
enum class Allocations : unsigned char { copy, leave_out };

/// A deep copy with the same slots, and its own conditions, loops and allocations.
GraphPtr clone(const Graph& graph, Allocations allocations = Allocations::copy);

/// Throws if `graph` is the body of a destroyed node, or is being captured into.
void check_ready(const Graph& graph);

/// Throws `Errc::unsupported` if bodies would nest too deep with `levels_added` more levels in `graph`.
void check_depth(const Graph& graph, std::size_t levels_added);

}  // namespace cudag::detail
