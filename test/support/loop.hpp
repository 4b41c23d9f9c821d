#pragma once

#include "support/functors.hpp"
#include "support/test.hpp"

namespace cudag::test {

/// Adds a loop of `passes` passes, which counts them in `count`, and gives its node and its body.
inline WhileNode add_loop(const GraphDef& g, const Buffer<unsigned>& count, unsigned passes) {
  const Condition again = g.condition(1);
  const WhileNode loop = g.while_loop(again);
  g.fill(count, 0U) >> loop;
  loop.body().for_each(1, CountTo{}, count, passes, again);
  return loop;
}

}  // namespace cudag::test
