#pragma once

#include <unordered_set>

#include "graph/graph.hpp"
#include "graph/symbols.hpp"

namespace cudag::detail {

/// Tells which conditions some node of a tree of graphs takes, or is controlled by. No others matter.
class UsedConditions {
 public:
  explicit UsedConditions(const Graph& root) noexcept : root_{root} {}

  /// Those that `maker`, a graph of the tree, made, in that order.
  [[nodiscard]] std::vector<ResourcePtr> of(const Graph& maker);

 private:
  void collect(const Graph& graph);

  const Graph& root_;
  std::unordered_set<const Resource*> taken_;  // Found only once some condition controls nothing.
  std::unordered_set<std::uint64_t>
      searched_;  // The root, and the unrolled repeat nodes that were asked about.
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
