#pragma once

#include <cudag/node_set.hpp>
#include <string>

namespace cudag {

class GraphExec;

struct PictureOptions {
  /// Joins the two nodes of each hazard with a red line.
  bool hazards = false;

  /// Nodes to outline, such as `exec.changed_nodes()`.
  NodeSet marked = {};

  /// Lays the graph out from left to right instead of downwards.
  bool left_to_right = false;

  /// Draws each chain of at least this many nodes as one box, which counts what is in it. 0 folds none.
  /// A node stays out of a fold if it is marked, disabled, in a drawn hazard, or has a body or a special
  /// edge.
  std::size_t fold_chains = 0;
};

/// The graph and its bodies, as Graphviz or Mermaid source. Neither needs a GPU.
[[nodiscard]] CUDAG_API std::string to_dot(const GraphDef& graph, const PictureOptions& options = {});
[[nodiscard]] CUDAG_API std::string to_mermaid(const GraphDef& graph, const PictureOptions& options = {});

/// The driver's own Graphviz dump of the graph that `exec` was instantiated from, so without later
/// patches. Throws `Errc::unsupported` on the host, and `Errc::bad_argument` if `exec` is empty.
[[nodiscard]] CUDAG_API std::string driver_dot(const GraphExec& exec);

}  // namespace cudag
