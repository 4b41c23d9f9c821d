#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <cudag/access.hpp>
#include <cudag/device.hpp>
#include <cudag/node_kind.hpp>
#include <memory>
#include <optional>
#include <string>

namespace cudag {

class AdjacencySet;
class Flow;
class GraphDef;

namespace detail {

class Graph;
struct Internals;

inline constexpr std::uint32_t none = UINT32_MAX;

/// A node's slot in its graph's registry, and which of that slot's tenants it is.
struct NodeId {
  std::uint32_t slot = none;
  std::uint32_t generation = 0;

  // nvcc does not emit the == that a defaulted <=> implies.
  friend constexpr bool operator==(NodeId, NodeId) = default;
  friend constexpr auto operator<=>(NodeId, NodeId) = default;
};

}  // namespace detail

/// A shared handle to a node. It keeps its graph alive, and its identity outlasts the node.
/// Members that need the node throw `Errc::destroyed_node` once it is gone.
class CUDAG_API Node {
 public:
  /// A handle to no node. It is not `valid()`.
  Node() = default;

  [[nodiscard]] bool valid() const noexcept;
  [[nodiscard]] NodeKind kind() const;
  [[nodiscard]] GraphDef graph() const;

  /// Empty until `named`. Names may repeat.
  [[nodiscard]] std::string name() const;
  Node named(std::string name) const;

  /// The nodes directly before and after this one, as live sets that can be edited.
  [[nodiscard]] AdjacencySet pred() const;
  [[nodiscard]] AdjacencySet succ() const;

  /// The typed handle. Throws `Errc::bad_argument` if the node is of another kind.
  template <std::derived_from<Node> Handle>
  [[nodiscard]] Handle as() const {
    return Handle(*this);
  }

  /// Removes the node and its edges, without joining its neighbours. Does nothing a second time.
  void destroy() const;

  /// Removes the node, and joins each predecessor to each successor.
  void bypass() const;

  /// A disabled node does nothing and still orders its neighbours.
  /// Allocation and free nodes throw `Errc::unsupported`.
  void set_enabled(bool enabled) const;
  [[nodiscard]] bool enabled() const;

  /// Runs the node, and any body that it has, on `device`. With none, it runs where the exec does.
  void set_device(std::optional<Device> device) const;
  [[nodiscard]] std::optional<Device> device() const;

  /// Keeps `owner` while a graph, an exec or a queued launch can run this node.
  template <class Value>
  Node keep_alive(std::shared_ptr<Value> owner) const {
    add_owner(std::move(owner));
    return *this;
  }

  /// Declares and owns buffers that the node touches without taking them as arguments.
  /// A buffer that is not inside `reads` or `concurrent` counts as written.
  template <detail::BufferLike... Buf>
  Node uses(const Buf&... buffers) const {
    add_uses(detail::loose_arguments(buffers...));
    return *this;
  }

  [[nodiscard]] std::size_t hash() const noexcept;

  friend bool operator==(const Node&, const Node&) = default;

  /// An order for sorted containers. It says nothing about edges.
  friend std::strong_ordering operator<=>(const Node&, const Node&) = default;

 protected:
  void expect(NodeKind kind) const;
  void set_name(std::string&& name) const;
  void add_owner(std::shared_ptr<const void> owner) const;
  void add_uses(const detail::Op& buffers) const;

 private:
  friend class Flow;
  friend struct detail::Internals;
  Node(std::shared_ptr<detail::Graph> graph, detail::NodeId id) noexcept
      : graph_{std::move(graph)}, id_{id} {}

  std::shared_ptr<detail::Graph> graph_;
  detail::NodeId id_;
};

namespace detail {

/// Marks a node whose kind the caller already knows.
struct Unchecked {};

/// The base of the typed handles, whose chaining members keep the type.
template <class Derived, NodeKind Kind>
class TypedNode : public Node {
 public:
  static constexpr NodeKind node_kind = Kind;

  TypedNode() = default;
  explicit TypedNode(const Node& node) : Node{node} { expect(Kind); }
  TypedNode(Unchecked, Node&& node) noexcept : Node{std::move(node)} {}

  Derived named(std::string name) const& {
    set_name(std::move(name));
    return static_cast<const Derived&>(*this);
  }
  Derived named(std::string name) && {
    set_name(std::move(name));
    return static_cast<Derived&&>(*this);
  }

  template <class Value>
  Derived keep_alive(std::shared_ptr<Value> owner) const {
    add_owner(std::move(owner));
    return static_cast<const Derived&>(*this);
  }

  template <BufferLike... Buf>
  Derived uses(const Buf&... buffers) const {
    add_uses(loose_arguments(buffers...));
    return static_cast<const Derived&>(*this);
  }

 protected:
  /// Assigning through a `Node&` can leave a node of any kind in a typed handle.
  [[nodiscard]] const Node& checked() const {
    expect(Kind);
    return *this;
  }
};

}  // namespace detail

/// An edge, as it was when it was read.
struct Edge {
  Node from;
  Node to;
  EdgeKind kind = EdgeKind::full;

  friend bool operator==(const Edge&, const Edge&) = default;
};

}  // namespace cudag

template <std::derived_from<cudag::Node> Handle>
struct std::hash<Handle> {
  std::size_t operator()(const cudag::Node& node) const noexcept { return node.hash(); }
};
