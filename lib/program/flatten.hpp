#pragma once

#include "program/program.hpp"
#include "program/task_bodies.hpp"

namespace cudag::detail {

/// Fills an empty program from `graph`. Throws for whatever no back end could run.
void flatten(const Graph& graph, TaskBodies& tasks, Program& program);

/// Some nodes of a graph, and the conditions of the graph that they use.
struct Selection {
  std::vector<std::uint32_t>
      slots;  ///< By position. One with `none` becomes a removed exec node that is empty.
  Dag dag;
  std::vector<ResourcePtr> conditions;
};

/// The same for a selection. The top body's source then has no positions by slot.
void flatten(const Graph& graph, Selection selection, TaskBodies& tasks, Program& program);

/// The source of a body that follows `graph`, without its pairing of nodes and positions.
Source source_of(const Graph& graph);

}  // namespace cudag::detail
