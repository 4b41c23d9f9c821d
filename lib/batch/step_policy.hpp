#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_set>

#include "batch/allowance.hpp"

namespace cudag::detail {

/// What was measured of one step.
struct StepFacts {
  Seconds period{};         ///< From the end of the step before, so it includes the program's waits.
  Seconds host{};           ///< From the step's first call to its end.
  Seconds instantiating{};  ///< Already charged to the allowance.
  Seconds unplanned{};      ///< The part of `instantiating` that `ExecAdmission` had not planned for.
  Seconds launch_time = threshold::assumed_launch_time;  ///< What a launch in the stream costs the host.

  // The others are known only for a step that was logged or relayed.
  std::size_t calls = 0;       ///< The calls and nodes of all the step's parts, including captured ones.
  std::size_t captured = 0;    ///< The nodes that the driver captured.
  std::size_t diverted = 0;    ///< The launches that cudag-intercept gave to the recorder.
  std::uint64_t work = 0;      ///< A hash of the step's topology and kernels.
  bool needs_capture = false;  ///< The step's code does something that works only under stream capture.
};

/// Chooses for each step of a loop whether its calls go straight to the stream or are logged, to run in
/// batches and execs. It compares the loop's period under both ways, and keeps its trials within the
/// allowance.
class StepPolicy {
 public:
  enum class Way : unsigned char { direct, logged };

  explicit StepPolicy(Allowance& allowance) noexcept : allowance_{allowance} {}

  /// The first step is logged, which shows what its code does.
  [[nodiscard]] Way way() const noexcept { return way_; }

  /// Whether a step that would be logged is so short that its launches are to be relayed instead.
  [[nodiscard]] bool relays() const noexcept { return way_ == Way::logged && relays_ && !needs_capture_; }

  /// Whether recent steps have recurred. Only such steps are worth holding back whole, for an exec of their
  /// own.
  [[nodiscard]] bool steps_recur() const noexcept { return new_in_a_row_ < most_new_in_a_row; }

  /// Whether the code must be captured at every step, and in one piece.
  [[nodiscard]] bool needs_capture() const noexcept { return needs_capture_; }

  /// Why steps go straight to the stream.
  [[nodiscard]] const char* reason() const noexcept {
    return relays() ? "the step is too short for a capture, so each kernel is launched as a graph of its own"
                    : reason_;
  }

  void feed(const StepFacts& step);

  /// How many steps after the last that was fed are to go straight to the stream without being timed or fed.
  [[nodiscard]] std::size_t untimed_steps() const noexcept { return untimed_steps_; }

 private:
  /// The periods of consecutive steps.
  class Trial {
   public:
    void add(Seconds period) noexcept;
    [[nodiscard]] std::size_t size() const noexcept { return size_; }
    [[nodiscard]] bool full() const noexcept { return size_ >= threshold::steps_per_trial; }
    /// `mean` and `longest` both leave out the periods in which the program may have done something else.
    /// Those are the longest one, and the second longest if that is many times the others.
    [[nodiscard]] Seconds mean() const noexcept { return mean_without(left_out()); }
    [[nodiscard]] Seconds longest() const noexcept { return longest_.at(left_out()); }

   private:
    [[nodiscard]] std::size_t left_out() const noexcept;
    [[nodiscard]] Seconds mean_without(std::size_t longest) const noexcept;

    std::size_t size_ = 0;
    Seconds sum_{};
    std::array<Seconds, 3> longest_{};  // In descending order.
  };

  /// Where `direct_period_` comes from. An `estimate` is computed from the first step's number of calls.
  /// `last_trial` means that the latest finished trial measured it, and `earlier_trial` that it may be stale.
  enum class Basis : unsigned char { nothing, estimate, last_trial, earlier_trial };

  static constexpr std::size_t most_new_in_a_row = 3;

  [[nodiscard]] Seconds own_time_of(const StepFacts& step) const noexcept;
  [[nodiscard]] double share() const noexcept;
  void note_work(const StepFacts& step);
  void after_first(const StepFacts& step) noexcept;
  void after_direct(const StepFacts& step) noexcept;
  void after_logged(const StepFacts& step) noexcept;
  void begin(Way way, const char* reason = "") noexcept;
  void give_up(const char* reason) noexcept;

  Allowance& allowance_;
  Way way_ = Way::logged;
  const char* reason_ = "";
  bool needs_capture_ = false;
  bool can_relay_ = false;  // The last step that was logged or relayed had only a few diverted launches.
  bool relays_ = false;
  bool is_promising_ = false;  // The first trial is still to come, and is likely to win.
  std::size_t untimed_steps_ = 0;
  Trial trial_;
  bool skips_ = false;  // The next period still shows the step before, which ran in another way.
  Basis basis_ = Basis::nothing;
  Seconds direct_period_{};
  Seconds longest_direct_{};
  Seconds direct_host_{};
  std::optional<Seconds> logged_period_;  // Set while the stream is being timed to check a logged trial.
  std::size_t wins_ = 0;
  std::size_t wins_between_checks_ = threshold::wins_before_check;
  unsigned failures_ = 0;  // Each doubles the allowance that the next trial waits for.
  std::unordered_set<std::uint64_t> work_seen_;
  std::size_t new_in_a_row_ = most_new_in_a_row;
};

}  // namespace cudag::detail
