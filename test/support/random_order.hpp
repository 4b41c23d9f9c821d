#pragma once

#include <algorithm>

#include "support/random_items.hpp"

// Keeps the items that share a cell ordered, so that a random graph has one right result.

namespace cudag::test::randomized {

/// A bit for each cell that an item may use, and above those one for the counter of each depth of loop.
inline unsigned touched(const Scope& scope, const Item& item) {
  if (item.kind == Kind::prefetch) return 0;
  unsigned cells = 1U << item.to | 1U << item.from | (item.moving ? 3U : 0U);
  if (item.kind == Kind::digest) cells |= (2U << managed_cell) - 1;
  if (item.kind == Kind::loop || item.kind == Kind::repeat) cells |= 1U << (cell_count + scope.depth);
  for (const Scope& body : item.bodies) {
    for (const Item& inner : body.items) cells |= touched(body, inner);
  }
  return cells;
}

/// Adds the nodes whose writes `node` is sure to see.
inline void collect_ancestors(const Node& node, NodeSet& found) {
  for (const Node& before : node.pred()) {
    if (node.pred().kind_of(before) != EdgeKind::launch_completion && found.insert(before))
      collect_ancestors(before, found);
  }
}

/// Adds the edges that are missing, and sorts the items to match.
inline void order_conflicts(Scope& scope) {
  std::list<Item> sorted;
  NodeSet placed;
  while (!scope.items.empty()) {
    const auto ready =
        std::ranges::find_if(scope.items, [&](const Item& item) { return item.node.pred() <= placed; });
    const unsigned cells = touched(scope, *ready);
    NodeSet ancestors;
    collect_ancestors(ready->node, ancestors);
    for (auto earlier = sorted.rbegin(); earlier != sorted.rend(); ++earlier) {
      if ((touched(scope, *earlier) & cells) == 0 || ancestors.contains(earlier->node)) continue;
      earlier->node.succ().insert(ready->node, EdgeKind::full);
      collect_ancestors(ready->node, ancestors);
    }
    for (Scope& body : ready->bodies) order_conflicts(body);
    placed.insert(ready->node);
    sorted.splice(sorted.end(), scope.items, ready);
  }
  scope.items = std::move(sorted);
}

}  // namespace cudag::test::randomized
