#pragma once

#include <cudag/detail/function.hpp>
#include <cudag/measure.hpp>
#include <cudag/recorder.hpp>
#include <iosfwd>

namespace cudag {

/// A way of your own to carry out a step, such as hand-written driver code.
struct UpdateWay {
  std::string name;

  /// Makes the change of a step. Steps are numbered across all ways, so each sees only some numbers.
  /// If this or `launch` throws an `Error`, the way is left out, with that message.
  std::function<void(std::size_t step)> update;

  /// Queues one run in the stream that is measured.
  std::function<void()> launch;

  /// If given, it is called after each turn, with the stream idle, and is not timed.
  std::function<void()> check = {};
};

struct ComparisonOptions {
  /// cudag's ways for a `GraphDef`, and for a recorded step. The advice prefers the first.
  std::vector<ExecOptions> execs = {{}, {.device_patching = true}};
  std::vector<RecorderOptions> recorders = {{}, {.device_patching = true}};

  /// Also times `cuGraphExecUpdate` and instantiating again. For a recorded step, it times the plain
  /// stream, as the way "no graph".
  bool alternatives = true;

  std::vector<UpdateWay> others = {};

  /// As `UpdateWay::check`, for all ways but `others`.
  std::function<void()> check = {};

  /// The steps that each way makes before any is timed.
  std::size_t warmups = 8;

  /// Each way has a turn in each round. No round after the third begins once `time_limit` has passed.
  std::size_t rounds = 9;
  Milliseconds time_limit{5000};

  /// A turn times this many steps one by one, and as many back to back. If they would take longer than
  /// `turn_limit`, it times fewer.
  std::size_t steps_per_turn = 16;
  Milliseconds turn_limit{20};

  /// That number is rounded up to a multiple of this one. If the edits repeat after so many steps, every
  /// way is timed on the same mix of them.
  std::size_t period = 2;
};

/// How many updates took each route.
struct RouteCounts {
  [[nodiscard]] std::size_t operator[](Route route) const noexcept {
    const auto index = static_cast<std::size_t>(route);
    return index < by_route.size() ? by_route[index] : 0;
  }

  std::vector<std::size_t> by_route;
};

/// The times of one way.
struct UpdateTiming {
  std::string name;
  Timing update;  ///< The edit and the update, on the calling thread. For a recorder, the step's calls.
  Timing launch;  ///< The launch call. For a recorder, `submit`.
  Timing host;    ///< Those two together. They are timed on an idle stream, and so may exceed `step`.
  Timing device;  ///< From an event before the launch to an event after it.
  Timing step;    ///< A whole step, among steps that are queued back to back. A sample is one turn's mean.

  /// The launch waited for the stream, so `device` has the time of that call in it.
  bool device_includes_enqueue = false;

  RouteCounts routes;  ///< Of the timed steps. Empty for `others`, and where there is no graph.
  std::string reason;  ///< Why a patch was not enough, for the latest of the dearest route.

  /// The options that give this way, if it is one of `execs`, one of `recorders`, or "no graph".
  std::optional<ExecOptions> exec_options;
  std::optional<RecorderOptions> recorder_options;
};

struct CUDAG_API UpdateComparison {
  struct LeftOut {
    std::string name;
    std::string reason;
  };

  Location location = Host{};
  std::vector<UpdateTiming> rows;  ///< cudag's ways as they were listed, the alternatives, the others.
  std::vector<LeftOut> left_out;   ///< The ways that cannot do the job.

  /// The way to use: the first row, unless others have a clearly shorter step, and then the shortest of
  /// those. Clearly means by more than 7%, and by more than the mean of the two spreads. Throws
  /// `Errc::bad_argument` if there are no rows.
  [[nodiscard]] const UpdateTiming& best() const;

  /// Throws `Errc::bad_argument` if no row has that name.
  [[nodiscard]] const UpdateTiming& at(std::string_view name) const;

  /// Names `best()` in words, with its time and what else is worth knowing.
  [[nodiscard]] std::string advice() const;
};

/// Times each way to carry out `edit` on `graph` and launch it in `stream`. `edit(step)` makes one step's
/// change, or assigns another graph to `graph`. It is called once for each of 0, 1, 2 and so on, and after
/// each call the graph really runs. What `edit`, a check or a host callable throws ends the measurement.
/// If no way can do the job, it throws the first one's error.
[[nodiscard]] CUDAG_API UpdateComparison measure_updates(const GraphDef& graph, const Stream& stream,
                                                         const std::function<void(std::size_t step)>& edit,
                                                         const ComparisonOptions& options = {});

/// The same for a recorded step. `record(recorder, step)` makes the calls of one, and does not submit them.
/// An `Error` from it leaves that way out, since a call may fail only when it is captured.
[[nodiscard]] CUDAG_API UpdateComparison
measure_updates(const Stream& stream, const std::function<void(Recorder& recorder, std::size_t step)>& record,
                const ComparisonOptions& options = {});

/// Prints a table, the ways that were left out, and the advice.
CUDAG_API std::ostream& operator<<(std::ostream& out, const UpdateComparison& comparison);

/// All of it as JSON, with times in microseconds.
[[nodiscard]] CUDAG_API std::string to_json(const UpdateComparison& comparison);

}  // namespace cudag
