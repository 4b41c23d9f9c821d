#pragma once

#include <cudag/cudag.hpp>

#include "conjugate_gradients/solver.hpp"

namespace example {

// [snippet: conjugate-gradients]
inline cudag::GraphExec whole_solve(const Solver& solver, int iterations_per_pass) {
  const cudag::CaptureOptions own_stream{.stream = solver.stream()};
  const auto start = [&](cudaStream_t stream) { solver.start(stream); };
  const auto iterate = [&](cudaStream_t stream, cudag::ConditionHandle again) {
    solver.iterate(stream, iterations_per_pass, again);
  };

  const cudag::GraphDef g;
  const cudag::Condition again = g.condition(1);
  const cudag::WhileNode loop = g.while_loop(again);
  g.capture(own_stream, start) >> loop;
  loop.body().capture(own_stream, iterate, again);
  return g.instantiate();
}
// [end]

}  // namespace example
