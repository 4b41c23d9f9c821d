// The name `ranges` is the program's to use.

#include <algorithm>
#include <cudag/cudag.hpp>

namespace ranges = std::ranges;

bool all_enabled(const cudag::GraphDef& graph) {
  return ranges::all_of(graph.nodes(), &cudag::Node::enabled);
}
