#pragma once

#include <cudag/measure_updates.hpp>
#include <exception>

// Lets ways take turns at one job, and times them.

namespace cudag::detail {

/// Carries an `Error` that is no fault of the way that met it, so that it ends the measurement.
struct NotTheWays {
  std::exception_ptr error;
};

struct Entrant {
  UpdateWay way;

  /// Where the way leaves the report of each step. Null if it has none.
  std::shared_ptr<const UpdateReport> report = {};

  /// Its `update` may queue work too, which counts as the device's time.
  bool update_queues = false;

  /// Why the place has no such way, if it has none.
  const char* absence = nullptr;

  std::optional<ExecOptions> exec_options = {};
  std::optional<RecorderOptions> recorder_options = {};
};

/// `options.others` come after `entrants`.
UpdateComparison take_turns(const Stream& stream, std::vector<Entrant> entrants,
                            const ComparisonOptions& options);

}  // namespace cudag::detail
