#pragma once

#include "program/program.hpp"
#include "program/task_bodies.hpp"

namespace cudag::detail {

/// Fills an empty program from `graph`. Throws for whatever no back end could run.
void flatten(const Graph& graph, TaskBodies& tasks, Program& program);

/// Some nodes of a graph, and the conditions of the graph that they use.
struct Selection {
  std::vector<std::uint32_t>
      slots;  ///< By position. A position with `none` becomes an empty node that is marked as removed.
  Dag dag;
  std::vector<ResourcePtr> conditions;
};

/// Fills an empty program from some nodes of `graph`. The top body's source then has no positions by slot.
void flatten(const Graph& graph, Selection selection, TaskBodies& tasks, Program& program);

/// Returns the source of a body that follows `graph`, with no node paired to a position yet.
Source source_of(const Graph& graph);

}  // namespace cudag::detail
