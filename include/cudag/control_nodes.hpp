#pragma once

#include <cudag/condition.hpp>
#include <cudag/node.hpp>

namespace cudag {

/// A graph inside a graph.
class CUDAG_API ChildNode : public detail::TypedNode<ChildNode, NodeKind::child> {
 public:
  using TypedNode::TypedNode;

  /// The node's own copy of the graph that was embedded.
  [[nodiscard]] GraphDef body() const;

  /// Replaces that by a copy of `child`. The node keeps its name and edges, and the old body's nodes are
  /// destroyed. An exec follows with a patch if the shapes agree. Throws as `embed` does.
  void set_body(const GraphDef& child) const;
};

namespace detail {

CUDAG_API Condition get_condition(const Node& node);
CUDAG_API void set_condition(const Node& node, const Condition& condition);

template <class Derived, NodeKind Kind>
class ConditionalNode : public TypedNode<Derived, Kind> {
 public:
  using TypedNode<Derived, Kind>::TypedNode;

  [[nodiscard]] Condition condition() const { return get_condition(this->checked()); }

  /// Throws as the builder does.
  void set_condition(const Condition& condition) const { detail::set_condition(this->checked(), condition); }
};

}  // namespace detail

/// Runs one body if its condition is not zero, and any other if it is.
class CUDAG_API IfNode : public detail::ConditionalNode<IfNode, NodeKind::if_then> {
 public:
  using ConditionalNode::ConditionalNode;

  [[nodiscard]] GraphDef then_body() const;
  [[nodiscard]] bool has_else() const;

  /// Throws `Errc::bad_argument` on a node that `if_then` made.
  [[nodiscard]] GraphDef else_body() const;
};

/// Runs its body for as long as its condition is not zero, testing it before each pass.
class CUDAG_API WhileNode : public detail::ConditionalNode<WhileNode, NodeKind::while_loop> {
 public:
  using ConditionalNode::ConditionalNode;

  [[nodiscard]] GraphDef body() const;
};

/// Runs the branch that its condition numbers, or none if there is no such branch.
class CUDAG_API SwitchNode : public detail::ConditionalNode<SwitchNode, NodeKind::switch_on> {
 public:
  using ConditionalNode::ConditionalNode;

  [[nodiscard]] GraphDef branch(std::size_t i) const;
  [[nodiscard]] std::size_t branch_count() const;
};

}  // namespace cudag
