#pragma once

// Makes a `GraphDef` a bidirectional Boost graph, in place. Its vertices are `Node`s and its edges
// `Edge`s, without those of bodies. This is the only public header that needs Boost.

#include <boost/graph/graph_traits.hpp>
#include <boost/graph/properties.hpp>
#include <boost/iterator/iterator_facade.hpp>
#include <boost/property_map/property_map.hpp>
#include <cudag/graph_def.hpp>
#include <cudag/traversal.hpp>
#include <map>

namespace cudag {
namespace detail {

/// Walks the edges into or out of one node.
template <Cursor::List Side>
class IncidentEdgeIterator
    : public boost::iterator_facade<IncidentEdgeIterator<Side>, Edge, boost::forward_traversal_tag, Edge> {
 public:
  IncidentEdgeIterator() = default;
  explicit IncidentEdgeIterator(const Node& owner) : owner_{owner}, at_{neighbours().begin()} {}

 private:
  friend class boost::iterator_core_access;
  static constexpr bool outgoing = Side == Cursor::List::succ;

  [[nodiscard]] AdjacencySet neighbours() const { return outgoing ? owner_.succ() : owner_.pred(); }
  void increment() { ++at_; }
  [[nodiscard]] bool equal(const IncidentEdgeIterator& other) const { return at_ == other.at_; }
  [[nodiscard]] Edge dereference() const {
    const Node other = *at_;
    const EdgeKind kind = neighbours().kind_of(other).value_or(EdgeKind::full);
    return outgoing ? Edge{owner_, other, kind} : Edge{other, owner_, kind};
  }

  Node owner_;
  AdjacencySet::iterator at_;
};

using OutEdges = IncidentEdgeIterator<Cursor::List::succ>;
using InEdges = IncidentEdgeIterator<Cursor::List::pred>;

}  // namespace detail

/// Numbers a graph's nodes from 0 to `size() - 1`, also after some were destroyed.
/// Adding or destroying a node may renumber them.
struct NodeIndexMap {
  using key_type = Node;
  using value_type = std::size_t;
  using reference = std::size_t;
  using category = boost::readable_property_map_tag;

  std::size_t operator[](const Node& node) const { return detail::dense_index(node); }
};

struct NodeNameMap {
  using key_type = Node;
  using value_type = std::string;
  using reference = std::string;
  using category = boost::read_write_property_map_tag;

  std::string operator[](const Node& node) const { return node.name(); }
};

inline std::size_t get(NodeIndexMap map, const Node& node) { return map[node]; }
inline std::string get(NodeNameMap map, const Node& node) { return map[node]; }
inline void put(NodeNameMap /*map*/, const Node& node, std::string name) { node.named(std::move(name)); }

inline NodeIndexMap get(boost::vertex_index_t /*tag*/, const GraphDef& /*graph*/) { return {}; }
inline NodeNameMap get(boost::vertex_name_t /*tag*/, const GraphDef& /*graph*/) { return {}; }
inline std::size_t get(boost::vertex_index_t tag, const GraphDef& graph, const Node& node) {
  return get(tag, graph)[node];
}
inline std::string get(boost::vertex_name_t tag, const GraphDef& graph, const Node& node) {
  return get(tag, graph)[node];
}
inline void put(boost::vertex_name_t tag, const GraphDef& graph, const Node& node, std::string name) {
  put(get(tag, graph), node, std::move(name));
}

inline auto vertices(const GraphDef& graph) { return std::pair{graph.nodes().begin(), graph.nodes().end()}; }
inline auto edges(const GraphDef& graph) { return std::pair{graph.edges().begin(), graph.edges().end()}; }
inline std::size_t num_vertices(const GraphDef& graph) { return graph.size(); }
inline std::size_t num_edges(const GraphDef& graph) { return graph.edges().size(); }
inline Node source(const Edge& edge, const GraphDef& /*graph*/) { return edge.from; }
inline Node target(const Edge& edge, const GraphDef& /*graph*/) { return edge.to; }

inline auto out_edges(const Node& node, const GraphDef& /*graph*/) {
  return std::pair{detail::OutEdges{node}, detail::OutEdges{}};
}
inline auto in_edges(const Node& node, const GraphDef& /*graph*/) {
  return std::pair{detail::InEdges{node}, detail::InEdges{}};
}
inline auto adjacent_vertices(const Node& node, const GraphDef& /*graph*/) {
  return std::pair{node.succ().begin(), node.succ().end()};
}
inline std::size_t out_degree(const Node& node, const GraphDef& /*graph*/) { return node.succ().size(); }
inline std::size_t in_degree(const Node& node, const GraphDef& /*graph*/) { return node.pred().size(); }
inline std::size_t degree(const Node& node, const GraphDef& graph) {
  return in_degree(node, graph) + out_degree(node, graph);
}
inline std::pair<Edge, bool> edge(const Node& from, const Node& to, const GraphDef& /*graph*/) {
  const std::optional<EdgeKind> kind = from.succ().kind_of(to);
  return {{from, to, kind.value_or(EdgeKind::full)}, kind.has_value()};
}

/// A graph with the shape of a Boost graph. `make(graph, vertex)` adds the work of each vertex, and
/// gives a node or a `Flow`. An undirected edge leads from the vertex that is listed first.
/// Throws `Errc::cycle` if the edges form one.
template <class BoostGraph, class Make>
[[nodiscard]] GraphDef from_boost(const BoostGraph& shape, Make make) {
  struct Part {
    std::size_t place;
    Flow flow;
  };
  GraphDef graph;
  std::map<typename boost::graph_traits<BoostGraph>::vertex_descriptor, Part> parts;
  for (auto [vertex, end] = vertices(shape); vertex != end; ++vertex) {
    parts.emplace(*vertex, Part{parts.size(), Flow(make(graph, *vertex))});
  }
  for (auto [link, end] = edges(shape); link != end; ++link) {
    const Part* from = &parts.at(source(*link, shape));
    const Part* to = &parts.at(target(*link, shape));
    if (boost::is_undirected_graph<BoostGraph>::value && to->place < from->place) std::swap(from, to);
    from->flow >> to->flow;
  }
  return graph;
}

}  // namespace cudag

namespace boost {

template <>
struct graph_traits<cudag::GraphDef> {
  struct traversal_category : virtual bidirectional_graph_tag,
                              virtual adjacency_graph_tag,
                              virtual vertex_list_graph_tag,
                              virtual edge_list_graph_tag,
                              virtual adjacency_matrix_tag {};
  using directed_category = bidirectional_tag;
  using edge_parallel_category = disallow_parallel_edge_tag;
  using vertex_descriptor = cudag::Node;
  using edge_descriptor = cudag::Edge;
  using vertex_iterator = cudag::GraphRange<cudag::Node>::iterator;
  using edge_iterator = cudag::GraphRange<cudag::Edge>::iterator;
  using adjacency_iterator = cudag::AdjacencySet::iterator;
  using out_edge_iterator = cudag::detail::OutEdges;
  using in_edge_iterator = cudag::detail::InEdges;
  using vertices_size_type = std::size_t;
  using edges_size_type = std::size_t;
  using degree_size_type = std::size_t;
  static cudag::Node null_vertex() { return {}; }
};

template <>
struct property_map<cudag::GraphDef, vertex_index_t> {
  using type = cudag::NodeIndexMap;
  using const_type = type;
};
template <>
struct property_map<cudag::GraphDef, vertex_name_t> {
  using type = cudag::NodeNameMap;
  using const_type = type;
};

template <>
struct graph_traits<const cudag::GraphDef> : graph_traits<cudag::GraphDef> {};
template <class Tag>
struct property_map<const cudag::GraphDef, Tag> : property_map<cudag::GraphDef, Tag> {};

// Much code spells these with Boost's namespace, which turns argument-dependent look-up off.
// NOLINTBEGIN(misc-unused-using-decls)
using cudag::adjacent_vertices, cudag::degree, cudag::edge, cudag::edges, cudag::get, cudag::in_degree,
    cudag::in_edges, cudag::num_edges, cudag::num_vertices, cudag::out_degree, cudag::out_edges, cudag::put,
    cudag::source, cudag::target, cudag::vertices;
// NOLINTEND(misc-unused-using-decls)

}  // namespace boost
