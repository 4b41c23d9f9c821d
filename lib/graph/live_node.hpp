#pragma once

#include <cudag/graph_def.hpp>

#include "graph/graph.hpp"

namespace cudag::detail {

/// The library's way through the public handles.
struct Internals {
  static const GraphPtr& graph(const GraphDef& graph) noexcept { return graph.graph_; }
  static const GraphPtr& graph(const Node& node) noexcept { return node.graph_; }
  static NodeId id(const Node& node) noexcept { return node.id_; }
  static const ResourcePtr& symbol(const Condition& condition) noexcept { return condition.symbol_; }
  static const ResourcePtr& routine(const Kernel& kernel) noexcept { return kernel.routine_; }
  static const std::shared_ptr<EventState>& state(const Event& event) noexcept { return event.state_; }
  static const std::shared_ptr<StreamState>& state(const Stream& stream) noexcept { return stream.state_; }
  static cudaStream_t raw(const Stream& stream) noexcept { return stream.raw_; }
  static Exec& exec(const GraphExec& exec) { return exec.exec(); }

  static GraphDef make_graph(GraphPtr graph) noexcept { return GraphDef{std::move(graph)}; }
  static Node make_node(GraphPtr graph, NodeId id) noexcept { return {std::move(graph), id}; }
  static Condition make_condition(ResourcePtr symbol) noexcept { return Condition{std::move(symbol)}; }
  static Kernel make_kernel(ResourcePtr routine) noexcept { return Kernel{std::move(routine)}; }
  static Event make_event(std::shared_ptr<EventState> state) noexcept { return Event{std::move(state)}; }

  /// The flow of `nodes`, which have no edges to any others.
  static Flow make_flow(const GraphPtr& graph, std::span<const NodeId> nodes);
};

[[noreturn]] void refuse_destroyed(const Node& node);

/// A node that is known to be there.
struct LiveNode {
  /// Throws `Errc::destroyed_node` if it is not.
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

  /// Checks `op`, and then makes it the node's.
  void replace(Op op) const;

  /// The same for a new kernel, function or operands. What else the node was given stays.
  void replace_call(Op call) const;

  Graph* graph;
  std::uint32_t slot;
};

/// Throws what `check_fields` would at lowering, as far as that can be known now.
void check_new_op(const Op& op, std::string_view name = {}, std::uint32_t slot = none);

/// Checks that both nodes are there and in one graph, and joins them as `Graph::connect` does.
bool connect(const Node& from, const Node& to, EdgeKind kind = EdgeKind::full);

}  // namespace cudag::detail
