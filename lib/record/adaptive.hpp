#pragma once

#include "batch/exec_admission.hpp"
#include "batch/launch_batcher.hpp"
#include "batch/step_policy.hpp"
#include "driver/owned_graph.hpp"

namespace cudag::detail {

/// What a recorder has for `Graphs::adaptive`.
struct Adaptive {
  explicit Adaptive(const LaunchBatcher::Options& options) noexcept : batcher{options, allowance} {}

  /// Whether all work must run as an exec, and each capture in one piece.
  [[nodiscard]] bool needs_execs() const noexcept {
    return policy.needs_capture() || step.needs_capture || kernels_may_launch_graphs();
  }

  Allowance allowance;
  ExecAdmission admission{allowance};
  StepPolicy policy{allowance};
  LaunchBatcher batcher;
  StepFacts step;                 ///< Of the step that is being recorded.
  std::size_t untimed_steps = 0;  ///< How many are left, including this one.
  Clock::time_point last_step_end = Clock::now();
  Clock::time_point first_call = last_step_end;  ///< Of the last step that went straight to the stream.
};

}  // namespace cudag::detail
