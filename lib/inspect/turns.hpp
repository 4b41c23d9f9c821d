#pragma once

#include <cudag/measure_updates.hpp>
#include <exception>

// Times several ways of updating and launching the same work. The ways take turns, a few steps at a time.

namespace cudag::detail {

/// Carries an `Error` from the user's edit or host node. Such an error ends the whole measurement, while an
/// error of a way only drops that way.
struct JobFailure {
  std::exception_ptr error;
};

struct CandidateWay {
  UpdateWay way;

  /// Where the way leaves the report of each step. Null if it has none.
  std::shared_ptr<const UpdateReport> report = {};

  /// Whether the way's `update` may queue work too, which counts as the device's time.
  bool update_queues = false;

  /// If set, why the way is not available at the stream's location.
  const char* absence = nullptr;

  std::optional<ExecOptions> exec_options = {};
  std::optional<RecorderOptions> recorder_options = {};
};

/// Measures the ways in `candidates`, followed by those in `options.others`.
UpdateComparison take_turns(const Stream& stream, std::vector<CandidateWay> candidates,
                            const ComparisonOptions& options);

}  // namespace cudag::detail
