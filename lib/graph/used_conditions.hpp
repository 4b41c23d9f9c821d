#pragma once

#include <unordered_set>

#include "graph/graph.hpp"
#include "graph/symbols.hpp"

namespace cudag::detail {

/// Finds the conditions that some node in a tree of graphs takes as an argument or is controlled by. Other
/// conditions have no effect.
class UsedConditions {
 public:
  explicit UsedConditions(const Graph& root) noexcept : root_{root} {}

  /// The used conditions that `maker`, a graph of the tree, created, in creation order.
  [[nodiscard]] std::vector<ResourcePtr> of(const Graph& maker);

 private:
  void collect(const Graph& graph);

  const Graph& root_;
  std::unordered_set<const Resource*> taken_;  // Filled only when a condition that controls no node is met.
  // The ids of the searched trees: the root, and any unrolled repeat bodies.
  std::unordered_set<std::uint64_t> searched_;
};

/// Calls `visit` with each condition that `op` takes, or is controlled by.
template <class F>
void for_each_condition(const Op& op, const F& visit) {
  if (op.subject && op.subject->sort() == Resource::Sort::condition) visit(op.subject);
  for_each_source(op, Resource::Sort::condition, visit);
}

/// The graph that holds the node which `condition` controls, or null.
GraphPtr controlled_graph(const ResourcePtr& condition) noexcept;

}  // namespace cudag::detail
