#include "graph/algorithms.hpp"

#include <algorithm>
#include <boost/graph/breadth_first_search.hpp>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/topological_sort.hpp>

#include "graph/boost_topology.hpp"
#include "support/fail.hpp"

namespace cudag::detail {

std::vector<std::uint32_t> shortest_path(const Topology& topology, std::uint32_t from, std::uint32_t to) {
  std::vector<std::uint32_t> came_from(topology.slot_count(), none);
  std::vector<boost::default_color_type> colours(topology.slot_count());
  boost::queue<std::uint32_t> queue;
  boost::breadth_first_search(
      topology, from, queue,
      boost::make_bfs_visitor(boost::record_predecessors(came_from.data(), boost::on_tree_edge{})),
      colours.data());
  std::vector<std::uint32_t> path{to};
  while (path.back() != from) path.push_back(came_from[path.back()]);
  std::ranges::reverse(path);
  return path;
}

std::vector<std::uint32_t> sort_topologically(std::uint32_t count,
                                              std::vector<std::pair<std::uint32_t, std::uint32_t>> edges) {
  // Boost lists each vertex after all that it reaches, so the edges go in reversed.
  for (auto& [from, to] : edges) std::swap(from, to);
  std::ranges::sort(edges);
  using Reversed = boost::compressed_sparse_row_graph<boost::directedS, boost::no_property,
                                                      boost::no_property, boost::no_property, std::uint32_t>;
  const Reversed reversed{boost::edges_are_sorted, edges.begin(), edges.end(), count};
  std::vector<boost::default_color_type> colours(count);
  std::vector<std::uint32_t> order;
  order.reserve(count);
  try {
    boost::topological_sort(reversed, std::back_inserter(order), boost::color_map(colours.data()));
  } catch (const boost::not_a_dag&) {
    fail(Errc::cycle, "the graph has a cycle");
  }
  return order;
}

}  // namespace cudag::detail
