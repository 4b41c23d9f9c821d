#pragma once

#include <any>
#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// A benchmark is a contest: cudag and its baselines do the same work in turns, so that they share
// whatever else the machine is doing. targets.py says which figures are held against each other.
namespace bench {

/// What the command line asks for.
struct Options {
  std::vector<std::string> shapes{"chain", "layers"};
  std::vector<std::size_t> sizes{1'000, 10'000, 100'000};
  std::vector<std::size_t> shares{1, 10, 100};  ///< Percentages of the nodes that change.
  std::size_t rounds = 5;
  bool quick = false;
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
  std::map<std::string, std::vector<double>, std::less<>> parts_;
};

class Contest {
 public:
  using Step = std::function<void(Laps&)>;

  explicit Contest(std::size_t rounds) : rounds_{rounds} {}

  /// Adds a contender. A step that throws withdraws it, and fails the run.
  void enter(std::string name, Step step);

  /// Warms each contender up, then lets them take turns. Gives the figures "<contender>.<part>",
  /// a median, with ".q1", ".q3" and ".samples" beside it.
  void run();

  /// Gives a figure that is no time.
  void note(const std::string& name, double value) { figures_[name] = value; }

  [[nodiscard]] const std::map<std::string, double>& figures() const noexcept { return figures_; }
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

  std::size_t rounds_;
  std::vector<Contender> contenders_;
  std::map<std::string, double> figures_;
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
