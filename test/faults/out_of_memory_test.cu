// Makes each allocation of an edit or an update fail in turn.

#include <functional>
#include <new>
#include <random>

#include "faults/failing_heap.hpp"
#include "faults/results.hpp"
#include "support/random_rounds.hpp"

using namespace cudag;
using namespace cudag::test;
using namespace cudag::test::randomized;

namespace {

/// Calls `action` with its first allocation failing, then its second, until it succeeds.
/// `after_failure` checks what each failure left. Gives the number of failures.
template <class Action, class Check>
long fail_each_allocation(const Action& action, const Check& after_failure) {
  for (long allowed = 0;; ++allowed) {
    try {
      allocations_left = allowed;
      action();
      allocations_left = -1;
      return allowed;
    } catch (const std::bad_alloc&) {
      allocations_left = -1;
    }
    INFO("allocation " << allowed);
    after_failure();
  }
}

std::string contents(const GraphDef& g) {
  std::string text;
  for (const Node& node : g.nodes()) {
    text += node.name() + "(";
    for (const Node& next : node.succ()) text += next.name();
    if (node.kind() == NodeKind::kernel)
      text += std::to_string(node.as<KernelNode>().arg<Buffer<unsigned>>(0).size());
    text += ")";
  }
  return text;
}

}  // namespace

TEST_CASE("an edit that runs out of memory changes nothing") {
  const Buffer<unsigned> out{Host{}, 8};
  const GraphDef g;
  std::vector<Node> n;
  for (const char* name : {"a", "b", "c", "d", "e", "f", "g", "h"}) n.push_back(g.join().named(name));
  const auto kernel = g.for_each(1, Add{}, out, 1).uses(out, out).named("k");
  const Condition condition = g.condition();
  const std::vector<std::function<void()>> edits{
      [&] { (n[0] | n[1] | n[2] | n[3]) >> n[4] >> Flow{}; },
      [&] { n[4].succ() = {n[5], n[6], n[7]}; },
      [&] { n[4].bypass(); },
      [&] { n[7].pred() ^= {n[0], n[5], kernel}; },
      [&] { kernel.set_arg(0, Param{out.slice(0, 3)}); },
      [&] { g.if_else(condition); },
      [&] { g.allocate<int>(4); },
      [&] { g.copy(out, out); },
      [&] { g.host([] {}); },
      [&] { g.embed(g); },
  };
  for (const auto& edit : edits) {
    const std::string before = contents(g);
    CHECK(fail_each_allocation(edit, [&] { REQUIRE(contents(g) == before); }) > 0);
    CHECK(contents(g) != before);
  }
}

TEST_CASE("an update that runs out of memory leaves the exec as it was, and leaks nothing") {
  const auto exercise = [](unsigned seed) {
    std::mt19937 random{seed};
    RandomGraph model{place(), [&random](unsigned n) { return static_cast<unsigned>(random() % n); }, 6,
                      features_from_environment()};
    GraphExec exec = model.graph().instantiate(
        place(), {.device_patching = seed % 2 == 0, .piece_size = seed > 2 ? 2U : 100U});
    bool intact = true;
    for (int round = 0; round < 12; ++round) {
      const Cells before = result_of(exec, model);
      model.edit();
      round % 3 == 2 ? model.splice() : model.edit();
      fail_each_allocation([&] { exec.update(model.graph()); },
                           [&] { intact = intact && result_of(exec, model) == before; });
      intact = intact && result_of(exec, model) == expected_of(model);
    }
    return intact;
  };
  // The first pass makes what the library keeps for good.
  const auto all_seeds = [&] { return exercise(1) && exercise(2) && exercise(3) && exercise(4); };
  REQUIRE(all_seeds());
  Stream{place()}.sync();
  const long before = live_allocations;
  const bool intact = all_seeds();
  const bool freed = eventually([&] { return live_allocations <= before; });
  CHECK(intact);
  CHECK(freed);
}
