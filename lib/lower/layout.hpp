#pragma once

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

  /// What a fill or a copy runs as.
  enum class Form : unsigned char {
    native,           ///< The driver's node of its kind, where the driver has one for the operands.
    transfer_kernel,  ///< One of cudag's kernels, whatever size a patch gives it.
  };

  struct Item {
    Role role = Role::exec_node;
    std::uint32_t subject = none;
    std::uint32_t scope = 0;        ///< 0 is the top graph, and the others are arms of conditionals.
    std::uint32_t first_scope = 0;  ///< For a conditional, the scope of its first arm.

    // The passes fill in the rest.
    Form form = Form::native;
    bool starts_early = false;  ///< A pass has made its only incoming edge programmatic.
    bool holds_back = false;    ///< Its successor would crowd the device, so it must not trigger early.
    /// It has such an edge in a graph whose kernels may read a `__constant__`, so it must not write one.
    bool near_constants = false;
    bool signals = false;  ///< All other items end before it, and it can tell the host that it has ended.
  };

  std::vector<Item> items;
  Dag dag;  ///< Over `items`, whose own order is topological.
  std::uint32_t scope_count = 1;
};

enum class ImpliedEdges : unsigned char { keep, drop };

Layout lay_out(const Program& program, ImpliedEdges implied);

/// For each item, whether full edges order it with every item that can run at the same time.
std::vector<bool> ordered_with_all(const Layout& layout);

}  // namespace cudag::detail
