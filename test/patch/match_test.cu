#include "support/chain.hpp"
#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a diamond whose edges are reordered is not rebuilt, and its nodes do not swap") {
  const auto out = filled(2, 0U);
  std::array<int, 4> order{0, 1, 2, 3};
  const auto diamond = [&] {
    const GraphDef g;
    const std::array<Node, 4> n{g.fill(out, 0U), g.for_each(1, Add{}, out.slice(0, 1), 1),
                                g.for_each(1, Add{}, out.slice(1, 1), 2), g.join()};
    for (const int edge : order) edge < 2 ? n[0] >> n[1 + edge] : n[edge - 1] >> n[3];
    return std::pair{g, n};
  };
  GraphExec exec = diamond().first.instantiate(place());
  do {
    const auto [g, n] = diamond();
    exec.update(g, in_place);
    n[1].succ().erase(n[3]);
    n[1] >> n[3];
    CHECK(exec.update(g).route == Route::unchanged);
    n[1].as<KernelNode>().set_arg(1, 7);
    CHECK(exec.update(g).driver_calls == 1);
    CHECK(exec.changed_nodes() == NodeSet{n[1]});
    run(exec);
    CHECK(out.to_vector() == std::vector<unsigned>{7, 2});
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("another graph matches by name and occurrence, and callables by value where they have none") {
  static int calls = 0;
  const auto out = filled(1, 0U);
  const auto describe = [&](bool reversed, unsigned digit) {
    const GraphDef g;
    const auto add = [&](const char* name, unsigned value) {
      return g.for_each(1, Append{}, out, value).named(name);
    };
    const Node late = reversed ? Node{add("late", digit)} : Node{};
    const auto first = add("twin", 1);
    first >> add("twin", 2) >> (reversed ? late : Node{add("late", digit)}) >> g.host([] { ++calls; }) >>
        g.host(+[] {});
    return g;
  };
  GraphExec exec = describe(false, 3).instantiate(place());
  CHECK(exec.update(describe(true, 3)).route == Route::unchanged);
  CHECK(exec.update(describe(true, 4)).driver_calls == 1);
  calls = 0;
  run(exec);
  CHECK(first_of(out) == 124);
  CHECK(calls == 1);
}

TEST_CASE("a graph that is described again in the same order shows any one difference") {
  Chain chain{3};
  Chain again{3};
  for (const KernelNode& node : again.nodes) node.set_arg(0, chain.out);
  const auto& n = again.nodes;
  SECTION("none") { CHECK(chain.after(Route::unchanged, again.graph) == 123); }
  SECTION("a value") {
    n[2].set_arg(1, 7);
    CHECK(chain.after(Route::patched, again.graph) == 127);
  }
  SECTION("a disabled node") {
    n[1].set_enabled(false);
    CHECK(chain.after(Route::patched, again.graph) == 13);
  }
  SECTION("an edge") {
    n[0].succ() = {n[2]};
    n[1].succ() = {n[0]};
    CHECK(chain.after(Route::rebuilt, again.graph) == 213);
  }
  SECTION("a name") {
    n[2].named("late");
    CHECK(chain.after(Route::rebuilt, again.graph) == 123);
  }
  SECTION("a slot that is used again") {
    n[0].destroy();
    again.graph.for_each(1, Append{}, chain.out, 9).named("n0") >> n[1];
    CHECK(chain.after(Route::patched, again.graph) == 923);
  }
  n[1].set_enabled(true);
  n[1].set_arg(1, 5);
  chain.exec.update(again.graph, in_place);
  CHECK(chain.exec.changed_nodes() == NodeSet{n[1]});
}
