#pragma once

#include "program/program.hpp"

namespace cudag::detail {

/// The nodes that a back end creates for a program, in topological order. Child graphs and tasks are inlined
/// into their parents. Allocations inside a loop or branch are moved before it, and frees after it.
struct Layout {
  enum class Role : unsigned char {
    exec_node,        ///< Runs exec node `subject`.
    join,             ///< Only orders other items. Represents exec node `subject`, unless that is `none`.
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
    /// The successor would crowd the device, so this item must not trigger early.
    bool holds_back = false;
    /// The item has an edge that a pass made programmatic, in a graph whose kernels may read a
    /// `__constant__`. The item must therefore not write a `__constant__`.
    bool near_constants = false;
    bool signals = false;  ///< The item ends after all others, and can signal its end to the host.
  };

  std::vector<Item> items;
  Dag dag;  ///< The edges among `items`, which are in topological order.
  std::uint32_t scope_count = 1;
};

enum class ImpliedEdges : unsigned char { keep, drop };

Layout lay_out(const Program& program, ImpliedEdges implied);

/// For each item, whether full edges order it with every item that can run at the same time.
std::vector<bool> ordered_with_all(const Layout& layout);

}  // namespace cudag::detail
