#pragma once

#include <cudag/detail/cursor.hpp>
#include <cudag/node_set.hpp>

namespace cudag {

/// The predecessors or successors of a node, as a live set in insertion order. Editing it edits the
/// graph, also during a loop over it, which then visits each original member that remains.
///
/// An edit that adds an edge throws `Errc::cycle`, `Errc::destroyed_node` or `Errc::foreign_node`
/// where it must, and has then changed nothing. Any range of nodes serves as a `NodeSet`.
class CUDAG_API AdjacencySet {
 public:
  using value_type = Node;
  using iterator = detail::CursorIterator<Node>;

  AdjacencySet() = default;
  AdjacencySet(const AdjacencySet&) = default;

  /// A named set is a view: assigning another set to it only points it elsewhere.
  AdjacencySet& operator=(const AdjacencySet&) & = default;

  // NOLINTBEGIN(misc-unconventional-assign-operator): these write through, as a proxy does.
  /// `a.succ() = b.succ()` and `a.succ() = {b, c}` replace the members.
  void operator=(const AdjacencySet& other) && { assign(other); }
  void operator=(std::initializer_list<Node> nodes) & { assign(nodes); }
  void operator=(std::initializer_list<Node> nodes) && { assign(nodes); }
  template <detail::NodeRange Range>
    requires(!std::is_same_v<std::remove_cvref_t<Range>, AdjacencySet>)
  void operator=(Range&& nodes) && {
    assign(NodeSet{nodes});
  }
  template <detail::NodeRange Range>
    requires(!std::is_same_v<std::remove_cvref_t<Range>, AdjacencySet>)
  void operator=(Range&& nodes) & {
    assign(NodeSet{nodes});
  }
  // NOLINTEND(misc-unconventional-assign-operator)

  [[nodiscard]] iterator begin() const;
  [[nodiscard]] iterator end() const noexcept { return {}; }
  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }
  [[nodiscard]] bool contains(const Node& node) const noexcept;

  /// Throws `Errc::bad_argument` if the set is empty.
  [[nodiscard]] Node front() const { return *begin(); }

  /// The kind of the edge between the owner and `node`, if there is one.
  [[nodiscard]] std::optional<EdgeKind> kind_of(const Node& node) const noexcept;

  /// Adds an edge between the owner and `node`. Returns false if it was already there.
  bool insert(const Node& node) const;

  /// The same, and gives the edge this kind even if it was there.
  bool insert(const Node& node, EdgeKind kind) const;

  /// Removes the edge between the owner and `node`. Returns false if there was none.
  bool erase(const Node& node) const;

  /// Each returns how many edges it added or removed.
  std::size_t insert(const NodeSet& nodes) const;
  std::size_t erase(const NodeSet& nodes) const;
  std::size_t insert(std::initializer_list<Node> nodes) const { return insert(NodeSet{nodes}); }
  std::size_t erase(std::initializer_list<Node> nodes) const { return erase(NodeSet{nodes}); }

  /// Makes `nodes` the members. Those that stay keep their place and their edge kind.
  void assign(const NodeSet& nodes) const;
  void clear() const { assign({}); }

  const AdjacencySet& operator|=(const NodeSet& nodes) const;
  const AdjacencySet& operator&=(const NodeSet& nodes) const;
  const AdjacencySet& operator-=(const NodeSet& nodes) const;
  const AdjacencySet& operator^=(const NodeSet& nodes) const;

  template <std::derived_from<Node> Handle>
  const AdjacencySet& operator|=(const Handle& node) const {
    return *this |= NodeSet{node};
  }
  template <std::derived_from<Node> Handle>
  const AdjacencySet& operator-=(const Handle& node) const {
    return *this -= NodeSet{node};
  }

 private:
  friend class Node;
  AdjacencySet(Node owner, detail::Cursor::List list) noexcept : owner_{std::move(owner)}, list_{list} {}
  [[nodiscard]] std::uint32_t edge_with(const Node& node) const noexcept;

  Node owner_;
  detail::Cursor::List list_ = detail::Cursor::List::succ;
};

}  // namespace cudag

template <>
inline constexpr bool std::ranges::enable_view<cudag::AdjacencySet> = true;
template <>
inline constexpr bool std::ranges::enable_borrowed_range<cudag::AdjacencySet> = true;
