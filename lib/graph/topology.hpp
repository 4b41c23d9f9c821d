#pragma once

#include <cudag/node.hpp>
#include <unordered_map>

#include "graph/order.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {

struct EdgeRecord {
  std::uint32_t from = none;
  std::uint32_t to = none;
  Links out;
  Links in;
  Links all;
  std::uint64_t serial : 56 = 0;  ///< Rises with creation order. 0 once erased.
  EdgeKind kind : 8 = EdgeKind::full;
};

/// The edges between a graph's slots. Adding, finding and erasing one take constant time, and each
/// list keeps insertion order.
class Topology {
 public:
  /// Makes sure that `slot`, at most one past the last, exists, and gives it a rank.
  void open(std::uint32_t slot) {
    // Update `order_` first, so that it knows every slot even if growing `vertices_` throws.
    order_.place(slot);
    if (slot == vertices_.size()) vertices_.emplace_back();
  }

  [[nodiscard]] std::uint32_t slot_count() const noexcept { return vertices_.size(); }
  [[nodiscard]] const List& out(std::uint32_t slot) const noexcept { return vertices_[slot].out; }
  [[nodiscard]] const List& in(std::uint32_t slot) const noexcept { return vertices_[slot].in; }
  [[nodiscard]] const List& all() const noexcept { return all_; }
  [[nodiscard]] const EdgeRecord& edge(std::uint32_t index) const noexcept { return edges_[index]; }

  /// A number that rises along every edge.
  [[nodiscard]] std::int64_t rank(std::uint32_t slot) const noexcept { return order_.rank(slot); }

  /// The edge's index, or `none`.
  [[nodiscard]] std::uint32_t find(std::uint32_t from, std::uint32_t to) const noexcept {
    return out(from).size == 0 || in(to).size == 0 ? none : search(from, to);
  }

  /// Adds an edge that is not there. Returns false, having added nothing, if it would close a cycle.
  [[nodiscard]] bool add(std::uint32_t from, std::uint32_t to, EdgeKind kind, std::uint64_t serial);
  void erase(std::uint32_t index) noexcept;
  void set_kind(std::uint32_t index, EdgeKind kind) noexcept { edges_[index].kind = kind; }

  template <class F>
  void for_each_in(std::uint32_t slot, F visit) const {
    for (auto e = in(slot).head; e != none; e = edges_[e].in.next) visit(edges_[e]);
  }
  template <class F>
  void for_each_out(std::uint32_t slot, F visit) const {
    for (auto e = out(slot).head; e != none; e = edges_[e].out.next) visit(edges_[e]);
  }

 private:
  struct Vertex {
    List out;
    List in;
  };

  [[nodiscard]] std::uint32_t search(std::uint32_t from, std::uint32_t to) const noexcept;
  void enter_in_index(std::uint32_t from, std::uint32_t to, std::uint32_t index);

  ChunkedVector<Vertex> vertices_;
  ChunkedVector<EdgeRecord> edges_;
  List all_;
  std::uint32_t free_ = none;
  Order order_;
  // Maps pairs of slots to edges. The map stays empty until both ends of some new edge have more than
  // `threshold::longest_edge_scan` edges, since scanning a short list is faster.
  std::unordered_map<std::uint64_t, std::uint32_t> index_;
};

[[gnu::always_inline]] inline bool Topology::add(std::uint32_t from, std::uint32_t to, EdgeKind kind,
                                                 std::uint64_t serial) {
  if (!order_.admit(*this, from, to)) return false;
  List& leaving = vertices_[from].out;
  List& arriving = vertices_[to].in;
  const std::uint32_t index = free_ == none ? edges_.size() : free_;
  EdgeRecord& edge = free_ == none ? edges_.emplace_back() : edges_[index];
  if (!index_.empty() || (leaving.size > threshold::longest_edge_scan &&
                          arriving.size > threshold::longest_edge_scan)) [[unlikely]] {
    free_ = index;  // The record stays on the free list if the next line throws.
    enter_in_index(from, to, index);
  }
  free_ = edge.all.next;
  edge.from = from;
  edge.to = to;
  edge.serial = serial & ((std::uint64_t{1} << 56U) - 1);
  edge.kind = kind;
  link_back<&EdgeRecord::out>(leaving, edges_, edge, index);
  link_back<&EdgeRecord::in>(arriving, edges_, edge, index);
  link_back<&EdgeRecord::all>(all_, edges_, edge, index);
  return true;
}

}  // namespace cudag::detail
