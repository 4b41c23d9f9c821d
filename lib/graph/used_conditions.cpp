#include "graph/used_conditions.hpp"

namespace cudag::detail {

GraphPtr controlled_graph(const ResourcePtr& condition) noexcept {
  const WeakNode& node = as<ConditionSymbol>(condition).controlled;
  const GraphPtr graph = node.graph.lock();
  return graph && graph->contains(node.id) && (*graph)[node.id.slot].op.subject == condition ? graph
                                                                                             : nullptr;
}

std::vector<ResourcePtr> UsedConditions::of(const Graph& maker) {
  std::vector<ResourcePtr> used;
  for (const ResourcePtr& condition : maker.conditions()) {
    if (!controlled_graph(condition)) {
      const Graph* top = &maker;
      while (top != &root_ && top->parent() != nullptr) top = top->parent();
      for (const Graph* tree : {&root_, top}) {
        if (searched_.insert(tree->id()).second) collect(*tree);
      }
      if (!taken_.contains(condition.get())) continue;
    }
    used.push_back(condition);
  }
  return used;
}

void UsedConditions::collect(const Graph& graph) {
  graph.for_each_node([this](std::uint32_t, const NodeRecord& record) {
    for_each_condition(record.op, [this](const ResourcePtr& condition) { taken_.insert(condition.get()); });
    for (const GraphPtr& body : record.bodies()) collect(*body);
  });
}

}  // namespace cudag::detail
