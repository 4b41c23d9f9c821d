#pragma once

#include "support/test.hpp"

// Graphs whose nodes are named by single letters.

namespace cudag::test {

inline std::vector<Node> add_nodes(const GraphDef& g, std::string_view names) {
  std::vector<Node> nodes;
  for (const char name : names) nodes.push_back(g.join().named({name}));
  return nodes;
}

template <class R>
std::string names(R&& nodes) {
  std::string joined;
  for (const Node& node : nodes) joined += node.name();
  return joined;
}

inline std::string edges(const GraphDef& g) {
  std::string joined;
  for (const Edge& edge : g.edges()) joined += edge.from.name() + edge.to.name() + " ";
  return joined;
}

}  // namespace cudag::test
