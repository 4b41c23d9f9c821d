#pragma once

#include <optional>

#include "graph/graph.hpp"
#include "order/dag.hpp"
#include "support/checked.hpp"

namespace cudag::detail {

/// An edge of a call that does not simply follow the one before. `from` is `none` if it follows nothing.
struct CallEdge {
  std::uint32_t to;
  Link link;

  friend bool operator==(const CallEdge&, const CallEdge&) = default;
};

/// The subject of a child among the calls: a copy of a graph, as it was at one version.
struct Embedded final : Resource {
  /// A `Param` of the original, and the one that the copy takes in its place.
  struct Replaced {
    std::weak_ptr<const Resource> original;
    ResourcePtr in_copy;
  };

  Embedded(const Graph& original, GraphPtr its_copy, std::vector<Replaced> its_params);

  [[nodiscard]] bool is_of(const Graph& graph) const noexcept {
    return id == graph.id() && version == graph.version();
  }
  [[nodiscard]] bool same_as(const Resource& other) const override;
  /// Checks the original, with its `Param`s as they are now, unless it has passed with those values.
  void refuse_hazards_of(const Graph& original) const;

  std::uint64_t id;
  std::uint64_t version;
  GraphPtr copy;
  std::uint64_t topology;
  std::vector<Replaced> params;
  bool uses_events;  ///< The graph has a record or a wait node.

 private:
  mutable std::optional<std::vector<std::weak_ptr<const void>>> checked_values_;
};

/// Turns one sequence of calls into another. The calls that it does not name are removed.
struct Splice {
  std::vector<std::uint32_t> origins;  ///< For each new position, the old one, or `none`. They rise.
  std::vector<Op> added;               ///< One for each `none`.
};

/// Whether giving a kernel other buffers needs a look at the whole op, or only at its bytes.
enum class Rebinding : unsigned char { is_bytes, is_checked };

/// The model of one topology of step: a graph whose nodes are known by their positions in a sequence of
/// calls. Edges are given sorted by `to`.
class CallGraph {
 public:
  [[nodiscard]] const Graph& graph() const noexcept { return *graph_; }
  [[nodiscard]] std::uint32_t size() const noexcept { return static_cast<std::uint32_t>(slots_.size()); }
  [[nodiscard]] std::uint32_t slot(std::uint32_t position) const noexcept { return slots_[position]; }
  [[nodiscard]] const Op& operator[](std::uint32_t position) const noexcept {
    return (*graph_)[slots_[position]].op;
  }

  /// Appends an op that `BufferKeepAlive::keep` has bound. Its edges are taken off the front of `edges`.
  void append(Op op, std::span<const CallEdge>& edges);

  /// Each swaps a part of the call at `position` with the argument. An op must be of the same kind, and bound
  /// by `BufferKeepAlive::keep`.
  void swap_arguments(std::uint32_t position, std::byte* fields) noexcept;
  void swap_fields(std::uint32_t position, std::byte* fields) noexcept;
  void swap_op(std::uint32_t position, Op& op, Rebinding rebinding) noexcept;

  /// Prefetches what the swaps touch first.
  void prefetch(std::uint32_t position) const noexcept {
    const NodeRecord& record = (*graph_)[slots_[position]];
    __builtin_prefetch(&record.op);
    __builtin_prefetch(&record.op.bindings);
    __builtin_prefetch(&record.stamp);
  }

  /// Logs an edit that changes nothing, so that the next update is no shortcut.
  void touch() noexcept { graph_->edit(slots_[0]); }

  /// Edits only the nodes and edges that differ, and gives the splice that undoes it. If it throws, the model
  /// is of no use.
  Splice splice(Splice splice, std::span<const CallEdge> edges);

  /// Whether the model keeps alive anything that a user may expect to be released.
  [[nodiscard]] bool owns_resources() noexcept;

 private:
  std::uint32_t add(Op op);
  void rewire(std::span<const CallEdge> edges, std::span<const std::uint32_t> origins);
  void connect(std::uint32_t position, std::span<const CallEdge> own);

  /// Calls `visit` with each link that the call should have, from a slot.
  template <class F>
  void for_each_pred(std::uint32_t position, std::span<const CallEdge> own, const F& visit) const;

  GraphPtr graph_ = std::make_shared<Graph>();
  std::vector<std::uint32_t> slots_;
  bool is_chain_ = true;  // Each call follows just the one before it.
  std::optional<bool> owns_;
};

using CallGraphPtr = std::shared_ptr<CallGraph>;

}  // namespace cudag::detail
