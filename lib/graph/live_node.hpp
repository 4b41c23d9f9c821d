#pragma once

#include <cudag/graph_def.hpp>

#include "graph/graph.hpp"
#include "support/internals.hpp"

namespace cudag::detail {

[[noreturn]] void refuse_destroyed(const Node& node);

/// A node that is known to be there.
struct LiveNode {
  /// Throws `Errc::destroyed_node` if it is not.
  explicit LiveNode(const Node& node) : graph{Internals::graph(node).get()}, slot{Internals::id(node).slot} {
    if (graph == nullptr || !graph->contains(Internals::id(node))) refuse_destroyed(node);
  }

  /// Throws `Errc::bad_argument` too, if the node is not of the kind that its handle says.
  template <class Derived, NodeKind KindInfo>
  explicit LiveNode(const TypedNode<Derived, KindInfo>& node) : LiveNode{static_cast<const Node&>(node)} {
    expect(KindInfo);
  }

  void expect(NodeKind kind) const {
    if (op().kind != kind) refuse_kind(kind);
  }
  [[noreturn]] void refuse_kind(NodeKind kind) const;

  [[nodiscard]] const NodeRecord& record() const noexcept { return (*graph)[slot]; }
  [[nodiscard]] const Op& op() const noexcept { return record().op; }
  [[nodiscard]] std::string label() const { return graph->label(slot); }
  [[nodiscard]] Op& edit() const noexcept { return graph->edit(slot).op; }

  /// Checks `op`, and then makes it the node's.
  void replace(Op op) const;

  /// The same for a new kernel, function or operands. What else the node was given stays.
  void replace_call(Op call) const;

  Graph* graph;
  std::uint32_t slot;
};

/// Throws what `KindInfo::check` would at lowering, as far as that can be known now.
void check_new_op(const Op& op, std::string_view name = {}, std::uint32_t slot = none);

/// The flow of `nodes`, which have no edges to any others.
Flow flow_of(const GraphPtr& graph, std::span<const NodeId> nodes);

/// Checks that both nodes are there and in one graph, and joins them as `Graph::connect` does.
bool connect(const Node& from, const Node& to, EdgeKind kind = EdgeKind::full);

}  // namespace cudag::detail

namespace cudag {
using detail::Graph;
using detail::GraphPtr;
using detail::LiveNode;
using detail::none;
}  // namespace cudag
