#include <random>

#include "batch/exec_admission.hpp"
#include "batch/step_policy.hpp"
#include "support/catch.hpp"

using namespace cudag::detail;
using namespace std::chrono_literals;

namespace {

using Way = StepPolicy::Way;

/// The periods of one loop under each way.
struct Timings {
  Seconds direct;
  Seconds logged;
  std::size_t calls;
  std::size_t captured = 0;
  Seconds instantiation{};  ///< Of the first logged step after the very first, or with `always_new` of each.
  bool always_new = false;
  std::optional<Seconds> relayed = {};  ///< Set if the launches are diverted.
};

class Loop {
 public:
  /// Runs steps, with 10% of noise, and gives their time as a multiple of the stream's.
  double run(const Timings& timings, int steps) {
    Seconds taken{};
    logged_steps = 0;
    for (int i = 0; i < steps; ++i, ++step_) {
      const bool logged = policy.way() == Way::logged;
      const Seconds in_graphs = policy.relays() ? timings.relayed.value_or(timings.logged) : timings.logged;
      StepFacts facts{.period = (logged ? in_graphs : timings.direct) * noise_(random_),
                      .host = timings.direct};
      if (logged) {
        facts.calls = timings.calls;
        facts.diverted = timings.relayed ? timings.calls : 0;
        facts.captured = timings.captured;
        facts.work = timings.always_new ? step_ : 0;
        if (step_ > 0 && (timings.always_new || !std::exchange(instantiated_, true)))
          facts.instantiating = timings.instantiation;
        if (timings.always_new) facts.unplanned = facts.instantiating;
        allowance_.spend(facts.instantiating);
        ++logged_steps;
      }
      taken += facts.period += facts.instantiating;
      if (pause_every != 0 && step_ % pause_every == pause_every - 1) facts.period += 50ms;
      if (untimed_ > 0) {
        --untimed_;
        ++untimed_steps;
        continue;
      }
      policy.feed(facts);
      untimed_ = policy.untimed_steps();
    }
    return taken / (timings.direct * steps);
  }

 private:
  Allowance allowance_;
  std::minstd_rand random_{1};
  std::uniform_real_distribution<double> noise_{0.95, 1.05};
  std::uint64_t step_ = 0;
  std::size_t untimed_ = 0;
  bool instantiated_ = false;

 public:
  StepPolicy policy{allowance_};
  int logged_steps = 0;
  int untimed_steps = 0;
  std::uint64_t pause_every = 0;
};

// The periods are rounded from loops on an H200.
constexpr Timings one_kernel{.direct = 7us, .logged = 11us, .calls = 1, .captured = 1, .instantiation = 25us};
constexpr Timings two_kernels{.direct = 6.5us, .logged = 3us, .calls = 2, .instantiation = 25us};
constexpr Timings eight_kernels{.direct = 42us, .logged = 19us, .calls = 8, .instantiation = 100us};
constexpr Timings long_step{.direct = 4600us, .logged = 1000us, .calls = 1000, .instantiation = 6ms};
constexpr Timings slow_library{
    .direct = 3ms, .logged = 4ms, .calls = 400, .captured = 400, .instantiation = 2400us};
constexpr Timings new_sizes{
    .direct = 6ms, .logged = 5ms, .calls = 1000, .captured = 1000, .instantiation = 7ms, .always_new = true};
constexpr Timings busy_host{.direct = 10ms, .logged = 14ms, .calls = 100, .instantiation = 600us};

}  // namespace

TEST_CASE_METHOD(Loop, "a loop that graphs do not suit loses at most a twentieth") {
  const Timings timings = GENERATE(one_kernel, slow_library, new_sizes, busy_host);
  const int steps = GENERATE(100, 1000, 20'000);
  CHECK(run(timings, steps) < 1.05);
  CHECK((policy.way() == Way::logged || !std::string_view{policy.reason()}.empty()));
}

TEST_CASE_METHOD(Loop, "the program's other work does not pay for trials") {
  pause_every = 1;
  CHECK(run(slow_library, 40) < 1.1);
}

TEST_CASE_METHOD(Loop, "a loop that graphs suit ends up in them, and stays there") {
  const Timings timings = GENERATE(eight_kernels, long_step);
  pause_every = GENERATE(0U, 6U, 7U, 9U, 11U, 100U);
  CAPTURE(timings.calls, pause_every);
  run(timings, 300);
  run(timings, 5000);
  CHECK(logged_steps > 4900);
}

TEST_CASE_METHOD(Loop, "a short step of typed calls is tried as a graph within a hundred steps") {
  run(two_kernels, 100);
  CHECK(policy.way() == Way::logged);
  CHECK(run(two_kernels, 1000) < 0.5);
}

TEST_CASE_METHOD(Loop, "one or two diverted launches are relayed, unless that loses or the step grows") {
  Timings timings{.direct = 7us, .logged = 6us, .calls = 2, .instantiation = 25us, .relayed = 5us};
  SECTION("relaying wins") {
    run(timings, 200);
    CHECK(policy.relays());
    timings.calls = 3;
    run(timings, 1);
  }
  SECTION("only logging wins") {
    timings.relayed = 8us;
    CHECK(run(timings, 3000) < 1);
  }
  CHECK(policy.way() == Way::logged);
  CHECK_FALSE(policy.relays());
}

TEST_CASE_METHOD(Loop, "only short steps that stay in the stream go untimed") {
  run(slow_library, 1000);
  CHECK(untimed_steps == 0);
  run(one_kernel, 5000);
  CHECK(untimed_steps > 2000);
}

TEST_CASE_METHOD(Loop, "a first step of many calls is followed by no direct one") {
  run(long_step, 50);
  CHECK(logged_steps == 50);
}

TEST_CASE_METHOD(Loop, "the policy follows a loop whose steps change") {
  run(long_step, 200);
  run(busy_host, 100);
  CHECK(run(busy_host, 3000) < 1.05);
  run(one_kernel, 4000);
  CHECK(run(one_kernel, 5000) < 1.05);
  run(long_step, 2000);
  CHECK(run(long_step, 1000) < 0.3);
}

TEST_CASE_METHOD(Loop, "steps are held back whole only while they recur") {
  CHECK_FALSE(policy.steps_recur());
  run({.direct = 4600us, .logged = 2300us, .calls = 1000, .always_new = true}, 5);
  CHECK_FALSE(policy.steps_recur());
  run(long_step, 2);
  CHECK(policy.steps_recur());
}

TEST_CASE_METHOD(Loop, "code that needs a capture keeps getting one") {
  policy.feed({.period = 10us, .needs_capture = true});
  run(one_kernel, 500);
  CHECK(logged_steps == 500);
}

TEST_CASE("work gets an exec once it has recurred and is paid for, and loses it if it keeps instantiating") {
  Allowance allowance;
  ExecAdmission admission{allowance};
  allowance.earn(1ms);
  CHECK_FALSE(admission.admits(1, 100));
  CHECK_FALSE(admission.admits(2, 1000));
  CHECK_FALSE(admission.admits(2, 1000));
  CHECK(admission.admits(1, 100));
  CHECK(admission.note_instantiation(1, 100, 2ms));
  CHECK(admission.admits(1, 100));
  CHECK_FALSE(admission.note_instantiation(1, 100, 2ms));
  CHECK_FALSE(admission.admits(1, 100));
}
