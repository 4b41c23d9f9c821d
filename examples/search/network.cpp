#include "network.hpp"

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/breadth_first_search.hpp>
#include <random>

Network road_network(unsigned side) {
  const unsigned size = side * side;
  std::minstd_rand random;  // NOLINT(cert-msc32-c, cert-msc51-cpp): the same network each time.
  Network network;
  for (unsigned vertex = 0; vertex < size; ++vertex) {
    for (const unsigned step : {1U, size - 1, side, size - side}) {
      if (random() % 4 != 0) network.targets.push_back((vertex + step) % size);
    }
    if (random() % 2000 == 0) network.targets.push_back(static_cast<unsigned>(random() % size));
    network.offsets.push_back(static_cast<unsigned>(network.targets.size()));
  }
  return network;
}

std::vector<int> levels_by_boost(const Network& network, unsigned source) {
  boost::adjacency_list<> graph{network.size()};
  for (unsigned vertex = 0; vertex < network.size(); ++vertex) {
    for (unsigned edge = network.offsets[vertex]; edge < network.offsets[vertex + 1]; ++edge)
      boost::add_edge(vertex, network.targets[edge], graph);
  }
  std::vector<int> levels(network.size(), unreached);
  levels[source] = 0;
  std::vector<boost::default_color_type> colors(network.size());
  boost::breadth_first_search(
      graph, source,
      boost::visitor(boost::make_bfs_visitor(boost::record_distances(levels.data(), boost::on_tree_edge{})))
          .color_map(colors.data()));
  return levels;
}
