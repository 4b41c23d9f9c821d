#pragma once

#include <any>
#include <chrono>
#include <cstddef>
#include <cudag/measure_updates.hpp>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// A benchmark is a contest: cudag and its baselines do the same work in turns, so that they share
// whatever else the machine is doing. benchmarks.txt names each one, ways.txt its contenders, and
// targets.txt says which figures are held against each other.
namespace bench {

/// What the command line asks for.
struct Options {
  [[nodiscard]] std::size_t smallest() const;
  [[nodiscard]] std::size_t largest() const;

  /// The sizes of at most `limit`, for a benchmark that is slow above it. If there is none, the smallest.
  [[nodiscard]] std::vector<std::size_t> sizes_up_to(std::size_t limit) const;

  std::vector<std::string> shapes{"chain", "layers"};
  std::vector<std::size_t> sizes{1'000, 10'000, 100'000};
  std::vector<std::size_t> shares{1, 10, 100};  ///< Percentages of the nodes that change.
  std::size_t rounds = 5;
  bool quick = false;
  bool all = false;  ///< Registers those that need a GPU also where there is none, to list them.
};

/// The samples of one contender, in microseconds, by part of the step. The usual parts are "host"
/// (edits and updates), "launch" (the launch call) and "device". The first two also give "total".
class Laps {
 public:
  using Clock = std::chrono::steady_clock;

  /// Times `work`, which does the thing of interest `times` times.
  template <class F>
  void time(std::string_view part, F&& work, std::size_t times = 1) {
    const Clock::time_point start = Clock::now();
    work();
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start;
    record(part, elapsed.count() / static_cast<double>(times));
  }

  void record(std::string_view part, double microseconds);

 private:
  friend class Contest;
  std::map<std::string, std::vector<cudag::Milliseconds>, std::less<>> parts_;
};

class Contest {
 public:
  using Step = std::function<void(Laps&)>;

  explicit Contest(std::size_t rounds) : rounds_{rounds} {}

  /// Adds a contender. A step that throws withdraws it, and fails the run.
  void enter(std::string name, Step step);

  /// Warms each contender up, then lets them take turns. Gives the figures "<contender>.<part>",
  /// a median, with ".q1", ".q3", ".mean" and ".samples" beside it.
  void run();

  /// The same for steps that are a fixed sequence: each contender takes just so many, and none to warm up.
  void run_exactly(std::size_t steps, std::size_t steps_per_turn = 20);

  /// For steps that `measure_updates` can time, in place of `enter` and `run`. The ways are cudag, cudag with
  /// device patching if `patching` asks, and `others`. Each has the usual parts, and "step". cudag's must
  /// take `route`, if one is given. With no `edit`, there are only the others.
  struct Job {
    const cudag::GraphDef& graph;
    const cudag::Stream& stream;
    std::function<void(std::size_t step)> edit;
    std::function<void()> check;
    std::vector<cudag::UpdateWay> others = {};
    bool patching = false;
    std::optional<cudag::Route> route = cudag::Route::patched;
    std::size_t warmups = 1;
  };
  void compare(const Job& job);

  /// Gives a figure that has no samples. It is bytes if its name ends in "bytes", and a number if in "count".
  void note(const std::string& name, double value) { figures_[name] = value; }

  [[nodiscard]] const std::map<std::string, double>& figures() const noexcept { return figures_; }
  [[nodiscard]] const std::map<std::string, cudag::Timing>& timings() const noexcept { return timings_; }
  [[nodiscard]] const std::string& failures() const noexcept { return failures_; }

  /// The first contender's time for its whole step, in microseconds.
  [[nodiscard]] double headline() const noexcept { return headline_; }

 private:
  struct Contender {
    std::string name;
    Step step;
    Laps laps;
  };

  void play_round();
  void summarize(Contender& contender);
  void keep(const std::string& name, const cudag::Timing& timing);

  std::size_t rounds_;
  std::vector<Contender> contenders_;
  std::map<std::string, double> figures_;
  std::map<std::string, cudag::Timing> timings_;
  std::string failures_;
  double headline_ = 0;
};

enum class Needs : unsigned char { cpu, gpu };

/// Registers a benchmark, whose `body` enters contenders and runs them. One that needs a GPU is left
/// out where there is none, and otherwise starts with device 0 current. bench/run gives each first
/// part of a name, up to the slash, a process of its own.
void add(const std::string& name, Needs needs, std::function<void(Contest&)> body);

/// A place for what is slow to make and serves the next benchmark too. It is emptied before `main` ends.
std::any& kept();

[[noreturn]] void unmet(std::string_view what);

/// Throws, saying `what` should have held, unless it does.
inline void require(bool holds, std::string_view what) {
  if (!holds) unmet(what);
}

/// A file defines one of these at namespace scope, with the function that adds its benchmarks.
struct Suite {
  explicit Suite(void (*add_benchmarks)(const Options&)) noexcept;
};

}  // namespace bench
