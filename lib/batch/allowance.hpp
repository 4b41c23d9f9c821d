#pragma once

#include <algorithm>
#include <chrono>

#include "support/thresholds.hpp"

namespace cudag::detail {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Measures the time since it was made or last read.
class Stopwatch {
 public:
  Seconds lap() noexcept {
    const auto before = start_;
    return (start_ = Clock::now()) - before;
  }

 private:
  Clock::time_point start_ = Clock::now();
};

/// The time that may be spent on instantiating and trying graphs. It grows by a small share of the loop's
/// time and by half of what graphs have saved, so a loop that gains nothing from graphs loses only that
/// share.
class Allowance {
 public:
  void earn(Seconds time) noexcept { balance_ += time; }
  void earn_saving(Seconds saved) noexcept { balance_ += saved.count() > 0 ? saved / 2 : saved; }
  void spend(Seconds time) noexcept { balance_ -= time; }
  /// Drops what has been earned, and keeps any debt.
  void forfeit() noexcept { balance_ = std::min(balance_, Seconds{}); }

  [[nodiscard]] bool covers(Seconds cost) const noexcept { return balance_ >= cost; }
  [[nodiscard]] bool covers_exec_of(std::size_t nodes) const noexcept {
    return covers(threshold::instantiation_time + threshold::instantiation_time_per_node * nodes);
  }

 private:
  Seconds balance_{};
};

/// Estimates a cost as the minimum of its samples, which may rise by 2% with each sample. A mean would be too
/// high, since a launch waits when the driver's queue is full.
class LeastCost {
 public:
  void add(Seconds sample) noexcept {
    constexpr double rise = 1.02;
    least_ = known() ? std::min(sample, least_ * rise) : sample;
  }
  /// Lowers the estimate slightly. An alternative that looks too slow is not used and so gets no samples.
  /// Calling this each time that it is passed over makes sure that it is tried again.
  void doubt() noexcept {
    constexpr double fall = 0.995;
    least_ *= fall;
  }
  [[nodiscard]] bool known() const noexcept { return least_.count() > 0; }
  [[nodiscard]] Seconds or_else(Seconds assumed) const noexcept { return known() ? least_ : assumed; }

 private:
  Seconds least_{};
};

}  // namespace cudag::detail
