#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

std::size_t calls_to_lower(const GraphDef& g) { return GraphExec{place()}.update(g).driver_calls; }

}  // namespace

TEST_CASE("a condition that no node uses is not lowered, and makes no difference") {
  const GraphDef g;
  const WhileNode loop = g.while_loop(g.condition());
  const GraphDef before = g.clone();
  GraphExec exec = g.instantiate(place());
  const Condition held = g.condition(1);
  CHECK(exec.update(g, in_place).route == Route::unchanged);
  for (int i = 0; i < 100; ++i) {
    g.if_then(g.condition()).destroy();
    loop.body().switch_on(loop.body().condition(), 2).destroy();
    exec.update(g);
  }
  CHECK(calls_to_lower(g) == calls_to_lower(before));
  CHECK(diff(before, g).empty());
  CHECK(exec.update(before, in_place).route == Route::unchanged);
}

TEST_CASE("a condition can be put to use long after it was made") {
  const auto out = filled(1, 0U);
  const auto one = filled(1, 1U);
  const GraphDef g;
  const Condition first = g.condition();
  const Condition late = g.condition(1);
  const IfNode branch = g.if_then(first);
  branch.then_body().fill(out, 7U);
  const KernelNode setter = g.set_condition(first, one);
  setter >> branch;
  GraphExec exec = g.instantiate(place());
  for (int i = 0; i < 100; ++i) static_cast<void>(g.condition());

  setter.set_arg(0, late);
  exec.update(g);
  run(exec);
  CHECK(first_of(out) == 0);

  branch.set_condition(g.condition(1));
  exec.update(g);
  run(exec);
  CHECK(first_of(out) == 7);

  setter.set_arg(0, GraphDef{}.condition());
  check_refused(Errc::foreign_node, {"condition"}, [&] { exec.update(g); });
}

TEST_CASE("a condition keeps its counterpart while others come and go") {
  const GraphDef g;
  std::vector<Condition> kept;
  for (unsigned i = 0; i < 100; ++i) {
    const Condition made = g.condition(i);
    if (i % 10 == 0) kept.push_back(made);
  }
  const GraphDef copy = g.clone();
  for (int i = 0; i < 100; ++i) static_cast<void>(copy.condition());
  for (const Condition& condition : kept)
    CHECK(copy.counterpart(condition).default_value() == condition.default_value());
  check_refused(Errc::foreign_node, {"no counterpart"}, [&] { return copy.counterpart(g.condition()); });
}
