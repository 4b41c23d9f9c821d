#pragma once

#include <cudag/graph_def.hpp>

#include "graph/graph.hpp"
#include "support/internals.hpp"

namespace cudag::detail {

[[noreturn]] void refuse_destroyed(const Node& node);

/// Gives access to a node after checking that it has not been destroyed.
struct LiveNode {
  /// Throws `Errc::destroyed_node` if the node has been destroyed.
  explicit LiveNode(const Node& node) : graph{Internals::graph(node).get()}, slot{Internals::id(node).slot} {
    if (graph == nullptr || !graph->contains(Internals::id(node))) refuse_destroyed(node);
  }

  /// Throws `Errc::bad_argument` too, if the node is not of the kind that its handle says.
  template <class Derived, NodeKind Kind>
  explicit LiveNode(const TypedNode<Derived, Kind>& node) : LiveNode{static_cast<const Node&>(node)} {
    expect(Kind);
  }

  void expect(NodeKind kind) const {
    if (op().kind != kind) refuse_kind(kind);
  }
  [[noreturn]] void refuse_kind(NodeKind kind) const;

  [[nodiscard]] const NodeRecord& record() const noexcept { return (*graph)[slot]; }
  [[nodiscard]] const Op& op() const noexcept { return record().op; }
  [[nodiscard]] std::string label() const { return graph->label(slot); }
  [[nodiscard]] Op& edit() const noexcept { return graph->edit(slot).op; }

  /// Checks `op`, and then replaces the node's op by it.
  void replace(Op op) const;

  /// As `replace`, for a new kernel, function or operands. The node keeps its enabled state, its device, and
  /// the bindings that belong to no argument.
  void replace_call(Op call) const;

  Graph* graph;
  std::uint32_t slot;
};

/// Throws what `KindInfo::check` would at lowering, as far as that can be known now.
void check_new_op(const Op& op, std::string_view name = {}, std::uint32_t slot = none);

/// The flow of `nodes`, which have no edges to any others.
Flow flow_of(const GraphPtr& graph, std::span<const NodeId> nodes);

/// Checks that both nodes exist and are in one graph, and joins them as `Graph::connect` does.
bool connect(const Node& from, const Node& to, EdgeKind kind = EdgeKind::full);

}  // namespace cudag::detail

namespace cudag {
using detail::Graph;
using detail::GraphPtr;
using detail::LiveNode;
using detail::none;
}  // namespace cudag
