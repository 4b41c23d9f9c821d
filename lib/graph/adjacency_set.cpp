#include <algorithm>

#include "graph/live_node.hpp"

namespace cudag {

using Side = detail::Cursor::List;

AdjacencySet::iterator AdjacencySet::begin() const {
  if (!owner_.valid()) return {};
  return iterator{detail::Cursor{Internals::graph(owner_), list_, Internals::id(owner_)}};
}

std::size_t AdjacencySet::size() const noexcept {
  if (!owner_.valid()) return 0;
  const detail::Topology& topology = Internals::graph(owner_)->topology();
  const std::uint32_t slot = Internals::id(owner_).slot;
  return (list_ == Side::succ ? topology.out(slot) : topology.in(slot)).size;
}

std::uint32_t AdjacencySet::edge_with(const Node& node) const noexcept {
  if (Internals::graph(node) != Internals::graph(owner_) || !owner_.valid() || !node.valid()) return none;
  const detail::Topology& topology = Internals::graph(owner_)->topology();
  const std::uint32_t own = Internals::id(owner_).slot;
  const std::uint32_t other = Internals::id(node).slot;
  return list_ == Side::succ ? topology.find(own, other) : topology.find(other, own);
}

bool AdjacencySet::contains(const Node& node) const noexcept { return edge_with(node) != none; }

std::optional<EdgeKind> AdjacencySet::kind_of(const Node& node) const noexcept {
  const std::uint32_t edge = edge_with(node);
  if (edge == none) return std::nullopt;
  return EdgeKind{Internals::graph(owner_)->topology().edge(edge).kind};
}

bool AdjacencySet::insert(const Node& node) const { return !contains(node) && insert(node, EdgeKind::full); }

bool AdjacencySet::insert(const Node& node, EdgeKind kind) const {
  if (list_ == Side::succ ? detail::connect(owner_, node, kind) : detail::connect(node, owner_, kind))
    return true;
  Internals::graph(owner_)->set_edge_kind(edge_with(node), kind);
  return false;
}

bool AdjacencySet::erase(const Node& node) const {
  const std::uint32_t edge = edge_with(node);
  if (edge != none) Internals::graph(owner_)->disconnect(edge);
  return edge != none;
}

std::size_t AdjacencySet::insert(const NodeSet& nodes) const {
  if (nodes.empty()) return 0;
  Graph::Undo undo{*LiveNode{owner_}.graph};
  const auto added = std::ranges::count_if(nodes, [this](const Node& node) { return insert(node); });
  undo.keep();
  return static_cast<std::size_t>(added);
}

std::size_t AdjacencySet::erase(const NodeSet& nodes) const {
  return static_cast<std::size_t>(
      std::ranges::count_if(nodes, [this](const Node& node) { return erase(node); }));
}

// These operators add edges before they erase any, since only adding can throw. The edges that are about to
// go cannot be part of a cycle that a new one closes: both would have to leave, or both enter, the owner.
void AdjacencySet::assign(const NodeSet& nodes) const {
  insert(nodes);
  *this &= nodes;
}

const AdjacencySet& AdjacencySet::operator^=(const NodeSet& nodes) const {
  const NodeSet shared = nodes & *this;
  insert(nodes);
  return *this -= shared;
}

const AdjacencySet& AdjacencySet::operator|=(const NodeSet& nodes) const {
  insert(nodes);
  return *this;
}

const AdjacencySet& AdjacencySet::operator&=(const NodeSet& nodes) const {
  for (const Node& member : *this) {
    if (!nodes.contains(member)) erase(member);
  }
  return *this;
}

const AdjacencySet& AdjacencySet::operator-=(const NodeSet& nodes) const {
  erase(nodes);
  return *this;
}

}  // namespace cudag
