#include <cuda_runtime.h>

#include "support/functors.hpp"
#include "support/loop.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("branches take the arm that their condition names") {
  const auto word = filled(1, 0U);
  const auto out = filled(3, 0U);
  const GraphDef g;
  const auto steered = [&](const auto& node) {
    g.set_condition(node.condition(), word) >> node;
    return node;
  };
  steered(g.if_then(g.condition())).then_body().fill(out.slice(0, 1), 1U);
  steered(g.if_else(g.condition())).else_body().fill(out.slice(1, 1), 2U);
  const SwitchNode choice = steered(g.switch_on(g.condition(), 3));
  choice.branch(0).fill(out.slice(2, 1), 10U);
  choice.branch(2).fill(out.slice(2, 1), 12U);
  g.set_condition(g.condition(), word);  // It controls nothing.

  GraphExec exec = g.instantiate(place());
  const auto result = [&](unsigned value) {
    word.assign({value});
    out.assign({0U, 0U, 0U});
    run(exec);
    return out.to_vector();
  };
  CHECK(result(0) == std::vector<unsigned>{0, 2, 10});
  CHECK(result(1) == std::vector<unsigned>{1, 0, 0});
  CHECK(result(2) == std::vector<unsigned>{1, 0, 12});
  CHECK(result(3) == std::vector<unsigned>{1, 0, 0});

  choice.set_enabled(false);
  CHECK(exec.update(g).route == Route::rebuilt);
  CHECK(result(2) == std::vector<unsigned>{1, 0, 0});
}

TEST_CASE("a condition takes its default at every start, so an inner loop restarts") {
  const auto counts = filled(3, 0U);
  const auto total = filled(1, 0U);
  const GraphDef g;
  const GraphDef middle = add_loop(add_loop(g, counts.slice(0, 1), 2).body(), counts.slice(1, 1), 3).body();
  const auto add = add_loop(middle, counts.slice(2, 1), 4).body().for_each(1, Add{}, total, 1);
  GraphExec exec = g.instantiate(place());
  GraphExec twin = g.clone().instantiate(place());
  run(exec);
  run(exec);
  run(twin);
  CHECK(first_of(total) == 72);

  add.set_arg(1, 100);
  const UpdateReport report = exec.update(g);
  CHECK(report.route == Route::patched);
  CHECK(report.driver_calls == 1);
  run(exec);
  CHECK(first_of(total) == 2472);
}

TEST_CASE("a conditional can be given another condition") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const Condition yes = g.condition(1);
  const IfNode branch = g.if_then(g.condition(0)).named("branch");
  branch.then_body().for_each(1, Add{}, out, 1);
  GraphExec exec = g.instantiate(place());
  run(exec);
  branch.set_condition(yes);
  CHECK(exec.update(g).reason.find("\"branch\"") != std::string::npos);
  run(exec);
  CHECK(first_of(out) == 1);
  check_refused(Errc::bad_argument, {"\"branch\""}, [&] { g.while_loop(yes); });
  check_refused(Errc::foreign_node, {"another graph"}, [&] { GraphDef{}.while_loop(g.condition()); });
  check_refused(Errc::bad_argument, {"if_else"}, [&] { (void)branch.else_body(); });
  check_refused(Errc::bad_argument, {"one element"}, [&] { g.set_condition(yes, filled(2, 0U)); });
}

TEST_CASE("a loop beside an independent branch is not tied to it") {
  const auto count = filled(1, 0U);
  const auto other = filled(1, 0U);
  const GraphDef g;
  const WhileNode loop = add_loop(g, count, 5);
  const auto beside = g.for_each(1, Add{}, other, 1);
  GraphExec exec = g.instantiate(place());
  run(exec);
  CHECK(first_of(count) == 5);
  CHECK(g.edges().size() == 1);
  for (cudaGraphNode_t native : exec.native_handles(beside)) {
    std::size_t neighbours = 1;
    cudaGraphNodeGetDependencies(native, nullptr, nullptr, &neighbours);
    CHECK(neighbours == 0);
    cudaGraphNodeGetDependentNodes(native, nullptr, nullptr, &neighbours);
    CHECK(neighbours == 0);
  }
}

TEST_CASE("what CUDA forbids in a body is refused everywhere, at any depth") {
  const auto word = filled(1, 0U);
  const GraphDef g;
  const GraphDef body = g.while_loop(g.condition()).named("loop").body().embed(GraphDef{}).body();
  for (const Node& node : std::vector<Node>{body.host([] {}), body.record(Event{}), body.wait(Event{}),
                                            body.write_value(word, 1U)}) {
    node.named("log");
    check_refused(Errc::unsupported, {"\"log\"", to_string(node.kind()), "\"loop\""},
                  [&] { (void)g.instantiate(place()); });
    node.destroy();
  }
}

TEST_CASE("bodies nest to the stated depth, and no further") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  GraphDef body = g;
  for (std::size_t depth = 0; depth < max_depth; ++depth) body = body.if_then(body.condition(1)).then_body();
  body.for_each(1, Add{}, out, 1);
  run(g);
  CHECK(first_of(out) == 1);
  check_refused(Errc::unsupported, {"64"}, [&] { body.if_then(body.condition()); });
  check_refused(Errc::unsupported, {"64"}, [&] { GraphDef{}.embed(g); });
}

TEST_CASE("a child takes another graph, and keeps its name and edges") {
  const Buffer<unsigned> digits{place(), 1};
  const auto appending = [&](std::initializer_list<unsigned> list) {
    const GraphDef child;
    Flow chain;
    for (const unsigned digit : list) chain = chain >> child.for_each(1, Append{}, digits, digit);
    return child;
  };
  const GraphDef g;
  const ChildNode child = g.embed(appending({1})).named("child");
  g.fill(digits, 0U) >> child >> g.for_each(1, Append{}, digits, 9U);
  GraphExec exec = g.instantiate(place());
  const GraphDef old = child.body();
  child.set_body(appending({2}));
  CHECK(!old.valid());
  CHECK(exec.update(g).route == Route::patched);
  run(exec);
  CHECK(first_of(digits) == 29);
  child.set_body(appending({3, 4}));
  child.set_body(child.body());
  exec.update(g);
  run(exec);
  CHECK(first_of(digits) == 349);
  CHECK(g.find("child") == child);

  const GraphDef allocating;
  const auto scratch = allocating.allocate<unsigned>(1);
  child.set_body(allocating);
  child >> g.fill(child.body().counterpart(scratch), 0U).named("user");
  exec.update(g);
  child.set_body(allocating);
  CHECK_THROWS_AS(exec.update(g), Error);
}
