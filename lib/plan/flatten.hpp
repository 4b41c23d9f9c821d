#pragma once

#include "plan/program.hpp"
#include "plan/task_bodies.hpp"

namespace cudag::detail {

/// Fills an empty program from `graph`. Throws for whatever no back end could run.
void flatten(const Graph& graph, TaskBodies& tasks, Program& program);

/// The source of a body that follows `graph`, without its pairing of nodes and positions.
Source source_of(const Graph& graph);

}  // namespace cudag::detail
