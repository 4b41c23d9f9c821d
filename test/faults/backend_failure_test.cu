// Makes each back-end step of an update fail in turn.

#include "faults/broadcasting_backend.hpp"
#include "faults/failing_backend.hpp"
#include "faults/results.hpp"
#include "support/random_rounds.hpp"

using namespace cudag;
using namespace cudag::test;
using namespace cudag::test::randomized;

namespace {

/// Makes each step of many updates fail in turn. Gives the number of failures.
int fail_each_step(detail::Backend& real, RandomGraph& model, const Choose& choose) {
  FailingBackend backend{real};
  const bool cut = model.features().pieces && choose(2) == 0;
  WrappedExec exec{backend, {cut ? Reshaping::expected : Reshaping::whole, 1 + choose(6)}};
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
      for (int i = 0; i < 3; ++i) choose(4) == 0 ? model.splice() : model.edit();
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

TEST_CASE("an update whose back end fails at any step leaves the exec as it was", "[random]") {
  int failed = 0;
  for_each_seed(10, {8, 16}, features_from_environment(), [&](RandomGraph& model, const Choose& choose) {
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
