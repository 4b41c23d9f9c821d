#pragma once

#include "graph/graph.hpp"
#include "order/dag.hpp"

namespace cudag::detail {

/// An edge of a call that does not simply follow the one before. `from` is `none` if it follows nothing.
struct CallEdge {
  std::uint32_t to;
  Link link;

  friend bool operator==(const CallEdge&, const CallEdge&) = default;
};

/// All about a row of calls that no patch can change. The ops enter only through the hash, so equal outlines
/// are a good guess and no proof.
struct Outline {
  std::uint64_t hash = 0;
  std::uint32_t size = 0;
  std::vector<CallEdge> edges;  ///< Sorted by `to`.

  friend bool operator==(const Outline&, const Outline&) = default;
};

/// The subject of a child among the calls: a copy of a graph, as it was at one version.
struct Embedded final : Resource {
  Embedded(const Graph& original, GraphPtr its_copy);

  [[nodiscard]] bool is_of(const Graph& graph) const noexcept {
    return id == graph.id() && version == graph.version();
  }
  [[nodiscard]] bool same_as(const Resource& other) const override;

  std::uint64_t id;
  std::uint64_t version;
  GraphPtr copy;
  std::uint64_t shape;
};

/// Whether giving a kernel other buffers needs a look at the whole op, or only at its bytes.
enum class Rebinding : unsigned char { is_bytes, is_checked };

/// A row of a recorder's calls, kept as its differences from a graph, whose slots are the calls' positions.
class CallLog {
 public:
  /// Empties it, and keeps its storage. `expected` may be null.
  void restart(GraphPtr expected) noexcept;

  [[nodiscard]] const Outline& outline() const noexcept { return outline_; }
  [[nodiscard]] std::uint32_t size() const noexcept { return outline_.size; }
  [[nodiscard]] const GraphPtr& base() const noexcept { return base_; }
  [[nodiscard]] bool has_tasks() const noexcept { return task_count_ > 0; }

  /// A hash of which kernels are launched.
  [[nodiscard]] std::uint64_t subjects() const noexcept { return subjects_; }

  [[nodiscard]] bool has_host_work() const noexcept { return host_work_; }

  /// The op that the next call is compared with, or null.
  [[nodiscard]] const Op* expected() const noexcept {
    return size() < base_size_ ? &(*base_)[size()].op : nullptr;
  }

  /// Adds a leased op, and may take its bindings. Where the op does not own its subject, or a task its last
  /// binding, `owner` does.
  void add(Op& op, const ResourcePtr* owner = nullptr);

  /// Gives the next call these predecessors, instead of the call before it.
  void follow(std::span<const Link> preds, std::uint32_t first);

  /// Takes back the calls from `before` on.
  struct Mark {
    std::uint64_t hash = 0;
    std::uint64_t subjects = 0;
    std::uint32_t size = 0;
    std::uint32_t tasks = 0;
  };
  [[nodiscard]] Mark mark() const noexcept { return {outline_.hash, subjects_, size(), task_count_}; }
  void truncate(Mark before) noexcept;

  /// Expresses the same calls as differences from another graph of as many nodes.
  void rebase(GraphPtr graph);

  /// Whether the base becomes these calls by `exchange`, and whether their accesses are then as before.
  [[nodiscard]] bool fits_base() const noexcept;
  [[nodiscard]] bool keeps_accesses() const;

  /// How many of the differences, which must fit the base, are a task or another kernel.
  [[nodiscard]] std::size_t other_work() const noexcept;

  /// Swaps the differences with the base's ops, so a second call undoes the first.
  void exchange(Rebinding rebinding) noexcept;

  /// A new graph of the calls, with these edges in the place of the outline's.
  [[nodiscard]] GraphPtr describe(std::span<const CallEdge> edges) const;

  /// Edges that order only those calls whose accesses conflict or are unknown. Calls that were given
  /// predecessors keep them.
  [[nodiscard]] std::vector<CallEdge> edges_by_data() const;

  /// Calls `visit(position, op)` in order.
  template <class F>
  void for_each(const F& visit) const {
    const Change* change = changes_.data();
    const Change* end = change + change_count_;
    for (std::uint32_t i = 0; i < size(); ++i)
      visit(i, change != end && change->position == i ? (change++)->op : (*base_)[i].op);
  }

 private:
  struct Change {
    std::uint32_t position = 0;
    Op op;
  };

  void add_change(Op& op, const ResourcePtr* owner, const Op* was);
  [[nodiscard]] std::span<const Change> changes() const noexcept { return {changes_.data(), change_count_}; }

  GraphPtr base_;
  std::uint32_t base_size_ = 0;
  Outline outline_;
  std::vector<Change> changes_;  // Those past the count are blank, and keep their room.
  std::size_t change_count_ = 0;
  std::uint64_t subjects_ = 0;
  std::uint32_t task_count_ = 0;
  bool host_work_ = false;
};

/// Makes `op` blank, and keeps its room.
inline void make_blank(Op& op) noexcept {
  op.device = Op::inherited_device;
  op.subject.reset();
  op.fields.resize(0);
  op.bindings.resize(0);
}

/// Whether a graph of calls keeps alive anything that a user may expect to be released.
bool owns_resources(const Graph& calls) noexcept;

}  // namespace cudag::detail
