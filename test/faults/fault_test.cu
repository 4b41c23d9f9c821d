// Makes each allocation, and each back-end step, of an edit or an update fail in turn.

#include <new>

#include "broadcasting_backend.hpp"
#include "failing_backend.hpp"
#include "failing_heap.hpp"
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

template <class Exec>
Cells result_of(Exec& exec, const RandomGraph& model) {
  const Stream stream{place()};
  model.write(first_values);
  exec.launch(stream);
  stream.sync();
  return model.read();
}

Cells expected_of(const RandomGraph& model) {
  Cells cells = first_values;
  model.compute(cells);
  return cells;
}

/// Makes each step of many updates fail in turn. Gives the number of failures.
int fail_each_step(detail::Backend& real, RandomGraph& model, const Choose& choose) {
  FailingBackend backend{real};
  WrappedExec exec{backend};
  const auto succeeds = [&](long steps, int failures) {
    backend.steps_left = steps;
    backend.failures = failures;
    bool done = true;
    try {
      exec.update(model.graph());
    } catch (const Error& error) {
      if (std::string_view{error.what()}.find(FailingBackend::message) == std::string_view::npos) throw;
      done = false;
    }
    backend.steps_left = -1;
    model.note(done ? "update" : "update, failing after " + std::to_string(steps) + " steps");
    return done;
  };

  exec.update(model.graph());
  int failed = 0;
  for (int round = 0; round < 30; ++round) {
    const Cells before = expected_of(model);
    if (round % 10 < 5) {
      for (int i = 0; i < 3; ++i) model.edit();
    } else {
      if (choose(2) == 0) model.set_focused();
      choose(4) == 0 ? model.remove_focused() : model.toggle_focused();
    }
    if (choose(3) == 0) model.set_params();
    // A second failure hits the undoing, and a refusal sends the update on to the next route.
    backend.refuse = round % 3 == 0;
    for (long steps = 0; !succeeds(steps, 1 + round % 2); ++steps) {
      ++failed;
      // Without a launch, what the failure left waits for the next update.
      if (choose(4) != 0) require_cells(result_of(exec, model), before, "after a failed update");
    }
    if (choose(4) != 0) require_cells(result_of(exec, model), expected_of(model), "after an update");
  }
  require_cells(result_of(exec, model), expected_of(model), "at the end");
  return failed;
}

}  // namespace

TEST_CASE("an edit that runs out of memory changes nothing") {
  const Buffer<unsigned> out{Host{}, 8};
  const GraphDef g;
  std::vector<Node> n;
  for (const char* name : {"a", "b", "c", "d", "e", "f", "g", "h"}) n.push_back(g.empty().named(name));
  const auto kernel = g.for_each(1, Add{}, out, 1).uses(out, out).named("k");
  const Condition condition = g.condition();
  const std::vector<std::function<void()>> edits{
      [&] { (n[0] | n[1] | n[2] | n[3]) >> n[4] >> Flow{}; },
      [&] { n[4].succ() = {n[5], n[6], n[7]}; },
      [&] { n[4].bypass(); },
      [&] { n[7].pred() ^= {n[0], n[5], kernel}; },
      [&] { kernel.set_arg(0, out.slice(0, 3)); },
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
    GraphExec exec = model.graph().instantiate(place(), {.device_patching = seed % 2 == 0});
    bool intact = true;
    for (int round = 0; round < 12; ++round) {
      const Cells before = result_of(exec, model);
      model.edit();
      model.edit();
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

TEST_CASE("an update whose back end fails at any step leaves the exec as it was", "[random]") {
  int failed = 0;
  for_each_seed(6, {8, 16}, features_from_environment(), [&](RandomGraph& model, const Choose& choose) {
    const GraphExec owner{place()};
    failed += fail_each_step(backend_of(owner), model, choose);
  });
  CHECK(failed > 0);
}

TEST_CASE("with device patching, an update whose back end fails leaves the exec as it was too", "[random]") {
  int failed = 0;
  constexpr Sizes enough_for_broadcasts{40, 70};
  for_each_seed(4, enough_for_broadcasts, features_from_environment(),
                [&](RandomGraph& model, const Choose& choose) {
                  const GraphExec owner{place(), {.device_patching = true}};
                  BroadcastingBackend on_host{backend_of(owner)};
                  failed += fail_each_step(place().is_host() ? on_host : backend_of(owner), model, choose);
                });
  CHECK(failed > 0);
}
