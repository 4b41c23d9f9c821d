#include "batch/step_policy.hpp"

#include <numeric>
#include <utility>

namespace cudag::detail {
namespace {

/// No trial is judged by fewer steps.
constexpr std::size_t fewest_steps = 4;

/// A tie goes to the stream, which holds nothing back.
bool beats_stream(Seconds logged, Seconds direct) noexcept {
  constexpr double margin = 0.98;
  return logged < direct * margin;
}

}  // namespace

void StepPolicy::Trial::add(Seconds period) noexcept {
  ++size_;
  sum_ += period;
  for (Seconds& longest : longest_) {
    if (period > longest) std::swap(period, longest);
  }
}

std::size_t StepPolicy::Trial::left_out() const noexcept {
  constexpr double pause = 8;
  return size_ > 2 * fewest_steps && longest_[1] > pause * mean_without(2) ? 2 : 1;
}

Seconds StepPolicy::Trial::mean_without(std::size_t longest) const noexcept {
  return (sum_ - std::accumulate(longest_.begin(), longest_.begin() + longest, Seconds{})) /
         (size_ - longest);
}

void StepPolicy::feed(const StepFacts& step) {
  allowance_.earn(own_time_of(step) * share());
  untimed_steps_ = 0;
  needs_capture_ = needs_capture_ || step.needs_capture;
  if (way_ == Way::logged) note_work(step);
  if (needs_capture_) return begin(Way::logged);
  if (basis_ == Basis::nothing) return after_first(step);

  const bool instantiated = step.instantiating.count() > 0;
  // The period of a logged step is capped, so that a pause in the program does not count against graphs.
  const Seconds period = way_ == Way::logged ? std::min(step.period, 2 * longest_direct_) : step.period;
  if (!std::exchange(skips_, instantiated) && !instantiated) trial_.add(period);
  way_ == Way::direct ? after_direct(step) : after_logged(step);
}

Seconds StepPolicy::own_time_of(const StepFacts& step) const noexcept {
  // Graphs cannot shorten the program's other work, so that work must not pay for trying them.
  const Seconds launching = basis_ == Basis::nothing ? step.launch_time * step.calls : direct_host_;
  return launching.count() > 0 ? std::min(step.period, 2 * launching) : step.period;
}

double StepPolicy::share() const noexcept {
  return is_promising_ ? threshold::promising_share : threshold::trial_share;
}

void StepPolicy::note_work(const StepFacts& step) {
  can_relay_ =
      step.calls > 0 && step.calls <= threshold::most_relayed_launches && step.diverted == step.calls;
  relays_ = can_relay_ && (relays_ || basis_ == Basis::nothing);
  if (work_seen_.size() >= threshold::most_hints) work_seen_.clear();
  const bool is_new = work_seen_.insert(step.work).second;
  new_in_a_row_ = is_new && step.captured == 0 && basis_ != Basis::nothing ? new_in_a_row_ + 1 : 0;
}

void StepPolicy::after_first(const StepFacts& step) noexcept {
  // No direct step has been timed yet. The host's time for the launches is a lower bound on its period.
  basis_ = Basis::estimate;
  direct_period_ = step.launch_time * step.calls;
  longest_direct_ = 2 * direct_period_;
  const bool has_many_calls = step.calls >= std::max(threshold::fewest_calls_for_batches, 2 * step.captured);
  begin(has_many_calls || step.instantiating.count() > 0 ? Way::logged : Way::direct,
        "the loop has not run long enough to pay for trying a graph");
  is_promising_ = way_ == Way::direct && step.captured == 0 && step.calls > 0;
}

void StepPolicy::after_direct(const StepFacts& step) noexcept {
  constexpr double decay = 0.875;
  direct_host_ = std::max(direct_host_ * decay, step.host);
  constexpr double clear_lead = 1.25;
  const bool is_clearly_slower =
      logged_period_ && trial_.size() >= fewest_steps && trial_.mean() > clear_lead * *logged_period_;
  const bool is_timed = trial_.full() || is_clearly_slower;
  if (is_timed) {
    basis_ = Basis::last_trial;
    // Trials that failed say nothing of a loop that has changed.
    constexpr double other_loop = 4;
    if (trial_.mean() > other_loop * direct_period_) failures_ = 0;
    direct_period_ = trial_.mean();
    longest_direct_ = trial_.longest();
    trial_ = {};
    const std::optional<Seconds> logged = std::exchange(logged_period_, std::nullopt);
    if (logged && beats_stream(*logged, direct_period_)) return begin(Way::logged);
  }
  // An instantiation takes about 1.5 times as long as launching its nodes in the stream.
  const Seconds trial_cost = 1.5 * (direct_host_ + threshold::instantiation_time) * (1U << failures_);
  if (basis_ == Basis::last_trial && allowance_.covers(trial_cost)) return begin(Way::logged);
  if (!is_timed || direct_period_ >= threshold::short_step) return;
  // The last steps before a trial are timed, so that it is judged by a recent period.
  const Seconds earned_each = std::min(direct_period_, 2 * direct_host_) * share();
  if (allowance_.covers(trial_cost - earned_each * (threshold::untimed_steps + threshold::steps_per_trial)))
    return;
  untimed_steps_ = threshold::untimed_steps;
  allowance_.earn(earned_each * untimed_steps_);
}

void StepPolicy::after_logged(const StepFacts& step) noexcept {
  if (step.instantiating.count() > 0) {
    // The trial begins again, but what it has lost so far must still be paid.
    if (basis_ == Basis::last_trial && trial_.size() > 1)
      allowance_.spend(std::max((trial_.mean() - direct_period_) * trial_.size(), Seconds{}));
    trial_ = {};
    // One instantiation may overdraw the allowance, since giving up would waste it.
    if (!allowance_.covers(-step.instantiating) &&
        (step.unplanned.count() > 0 || basis_ == Basis::last_trial))
      give_up("the steps keep changing, and instantiating them costs more than it saves");
    return;
  }
  if (trial_.size() < fewest_steps) return;
  const Seconds period = trial_.mean();
  const Seconds saved = (direct_period_ - period) * trial_.size();
  const bool is_losing = basis_ == Basis::estimate ? period >= 2 * direct_period_
                                                   : saved.count() < 0 && !allowance_.covers(-saved);
  if (!trial_.full() && !is_losing) return;
  trial_ = {};

  if (beats_stream(period, direct_period_)) {
    allowance_.earn_saving(saved);
    failures_ = 0;
    if (basis_ == Basis::last_trial) basis_ = Basis::earlier_trial;
    // The loop may have changed since the stream was timed, so that is done again, more and more seldom.
    if (++wins_ < wins_between_checks_) return;
    wins_ = 0;
    wins_between_checks_ *= 2;
  } else if (basis_ == Basis::last_trial) {
    allowance_.earn_saving(saved);
    return give_up("graphs were tried, and did not make the loop faster");
  }
  logged_period_ = period;
  begin(Way::direct, "the loop is being timed in the stream");
}

void StepPolicy::begin(Way way, const char* reason) noexcept {
  way_ = way;
  reason_ = reason;
  trial_ = {};
  skips_ = true;
  is_promising_ = false;
  if (way == Way::direct && basis_ == Basis::last_trial) basis_ = Basis::earlier_trial;
}

void StepPolicy::give_up(const char* reason) noexcept {
  constexpr unsigned most_doublings = 16;
  failures_ = std::min(failures_ + 1, most_doublings);
  wins_ = 0;
  wins_between_checks_ = threshold::wins_before_check;
  allowance_.forfeit();  // What graphs saved earlier must not pay for trials of a loop that has changed.
  // Trials of relaying and of logging take turns, since only logging can speed up a library's launches.
  relays_ = can_relay_ && !relays_;
  begin(Way::direct, reason);
}

}  // namespace cudag::detail
