#pragma once

#include <boost/graph/graph_traits.hpp>
#include <boost/iterator/counting_iterator.hpp>
#include <boost/iterator/iterator_facade.hpp>

#include "graph/topology.hpp"

namespace cudag::detail {

/// Walks a slot's outgoing edges, by index.
class OutEdgeIterator : public boost::iterator_facade<OutEdgeIterator, std::uint32_t,
                                                      boost::forward_traversal_tag, std::uint32_t> {
 public:
  OutEdgeIterator() = default;
  OutEdgeIterator(const Topology& topology, std::uint32_t edge) : topology_{&topology}, edge_{edge} {}

 private:
  friend class boost::iterator_core_access;
  void increment() { edge_ = topology_->edge(edge_).out.next; }
  [[nodiscard]] bool equal(const OutEdgeIterator& other) const { return edge_ == other.edge_; }
  [[nodiscard]] std::uint32_t dereference() const { return edge_; }

  const Topology* topology_ = nullptr;
  std::uint32_t edge_ = none;
};

// With these, Boost.Graph's algorithms run in place on a topology. A free slot is an isolated vertex.
inline auto out_edges(std::uint32_t slot, const Topology& topology) {
  return std::pair{OutEdgeIterator{topology, topology.out(slot).head}, OutEdgeIterator{topology, none}};
}
inline std::uint32_t out_degree(std::uint32_t slot, const Topology& topology) {
  return topology.out(slot).size;
}
inline std::uint32_t source(std::uint32_t edge, const Topology& topology) { return topology.edge(edge).from; }
inline std::uint32_t target(std::uint32_t edge, const Topology& topology) { return topology.edge(edge).to; }
inline std::uint32_t num_vertices(const Topology& topology) { return topology.slot_count(); }
inline auto vertices(const Topology& topology) {
  using Counter = boost::counting_iterator<std::uint32_t>;
  return std::pair{Counter{0}, Counter{topology.slot_count()}};
}

}  // namespace cudag::detail

template <>
struct boost::graph_traits<cudag::detail::Topology> {
  struct traversal_category : incidence_graph_tag, vertex_list_graph_tag {};
  using vertex_descriptor = std::uint32_t;
  using edge_descriptor = std::uint32_t;
  using directed_category = directed_tag;
  using edge_parallel_category = disallow_parallel_edge_tag;
  using out_edge_iterator = cudag::detail::OutEdgeIterator;
  using vertex_iterator = counting_iterator<std::uint32_t>;
  using degree_size_type = std::uint32_t;
  using vertices_size_type = std::uint32_t;
  static vertex_descriptor null_vertex() { return cudag::detail::none; }
};
