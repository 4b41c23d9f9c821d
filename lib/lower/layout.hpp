#pragma once

#include <functional>

#include "program/program.hpp"

namespace cudag::detail {

/// The nodes that a back end makes for a program, in an order in which they can be made. Children
/// and tasks are dissolved into their parents, and the allocations of loops and branches are moved
/// out around them.
struct Layout {
  enum class Role : unsigned char {
    exec_node,        ///< Runs exec node `subject`.
    join,             ///< Only orders. It stands for exec node `subject`, unless that is `none`.
    reset_condition,  ///< Gives the condition in symbol slot `subject` its default.
    idle_condition,   ///< An empty branch for a condition that controls nothing, as CUDA demands.
  };

  struct Item {
    Role role = Role::exec_node;
    std::uint32_t subject = none;
    std::uint32_t scope = 0;        ///< 0 is the top graph, and the others are arms of conditionals.
    std::uint32_t first_scope = 0;  ///< For a conditional, the scope of its first arm.
  };

  std::vector<Item> items;
  Dag dag;  ///< Over `items`, whose own order is topological.
  std::uint32_t scope_count = 1;
};

enum class ImpliedEdges : unsigned char { keep, drop };

Layout lay_out(const Program& program, ImpliedEdges implied);

/// Adds the edges that keep any two conditional nodes from running at once, which can fault a device.
void order_conditionals(const Program& program, Layout& layout);

/// Makes programmatic each edge that is the only way out of one exec node and the only
/// way into another, where both are exec nodes that `starts_early`. Gives each pair of exec nodes.
std::vector<std::pair<ExecNodeIndex, ExecNodeIndex>> add_programmatic_edges(
    Layout& layout, const std::function<bool(ExecNodeIndex)>& starts_early);

}  // namespace cudag::detail
