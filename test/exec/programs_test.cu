#include <cmath>

#include "support/loop.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct Bracket {
  double low;
  double middle;
  double high;
};

struct Split {
  __host__ __device__ void operator()(std::size_t /*i*/, Bracket* b, ConditionHandle too_high) const {
    b->middle = (b->low + b->high) / 2;
    too_high.set(b->middle * b->middle > 2 ? 1 : 0);
  }
};

struct Narrow {
  __host__ __device__ void operator()(std::size_t /*i*/, Bracket* b, bool from_above) const {
    (from_above ? b->high : b->low) = b->middle;
  }
};

struct Diffuse {
  __host__ __device__ void operator()(std::size_t i, const int* heat, int* next, std::size_t n) const {
    next[i] = i == 0 || i == n - 1 ? heat[i] : (heat[i - 1] + 2 * heat[i] + heat[i + 1]) / 4;
  }
};

}  // namespace

TEST_CASE("bisection with an if-else inside a while reaches the square root of 2") {
  const auto bracket = filled(1, Bracket{1, 0, 2});
  const GraphDef g;
  const GraphDef body = add_loop(g, filled(1, 0U), 60).body();
  const Condition too_high = body.condition();
  const IfNode branch = body.if_else(too_high);
  body.for_each(1, Split{}, bracket, too_high) >> branch;
  branch.then_body().for_each(1, Narrow{}, bracket, true);
  branch.else_body().for_each(1, Narrow{}, bracket, false);
  run(g);
  CHECK(std::fabs(first_of(bracket).middle - std::sqrt(2.0)) < 1e-15);
}

TEST_CASE("heat diffusion with an allocation, a child, events, a loop, a copy and a host node is right") {
  constexpr std::size_t n = 300;
  constexpr unsigned steps = 200;
  std::vector<int> expected(n, 0);
  expected[n / 2] = 1 << 28;
  const Buffer<int> heat{place(), expected};
  for (unsigned step = 0; step < steps; ++step) {
    const std::vector<int> before = expected;
    for (std::size_t i = 0; i < n; ++i) Diffuse{}(i, before.data(), expected.data(), n);
  }

  const Event start;
  const Event end;
  std::vector<int> result(n);
  int peak = 0;
  const GraphDef g;
  const auto next = g.allocate<int>(n);
  const GraphDef step;
  step.for_each(n, Diffuse{}, heat, next, n) >> step.copy(heat, next);
  const WhileNode loop = add_loop(g, filled(1, 0U), steps);
  loop.body().embed(step);
  g.record(start) >> next.node() >> loop >> g.deallocate(next) >> g.copy(result, heat) >>
      g.host([&] { peak = result[n / 2]; }) >> g.record(end);
  run(g);
  CHECK(result == expected);
  CHECK(peak == expected[n / 2]);
  CHECK(end.elapsed_since(start).count() > 0);
}
