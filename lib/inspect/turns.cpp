#include "inspect/turns.hpp"

#include <algorithm>

#include "driver/release_thread.hpp"
#include "inspect/sampling.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

using Clock = std::chrono::steady_clock;

/// Carries an `Error` that a way caused, which drops that way from the comparison.
struct WayFailure {
  Error error;
};

template <class Call>
void call_way(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    throw WayFailure{error};
  }
}

/// Runs the steps of one way, and collects their timings.
class WayTimer {
 public:
  /// `next_step` is shared with the other ways.
  WayTimer(CandidateWay candidate, const Stream& stream, std::size_t& next_step)
      : candidate_{std::move(candidate)}, stream_{stream}, next_step_{&next_step} {
    row_.name = candidate_.way.name;
    row_.exec_options = candidate_.exec_options;
    row_.recorder_options = candidate_.recorder_options;
    stream_.record(start_);  // The first record makes the driver's event, which is not to be timed.
    stream_.record(stop_);
  }

  void warm_up(std::size_t steps) {
    for (std::size_t i = 0; i < steps; ++i) untimed_step();
    if (steps > 0) end_turn();
  }

  void take_turn(const ComparisonOptions& options) {
    untimed_step();  // This step catches up with the edits that the other ways made.
    const auto began = Clock::now();
    std::size_t steps = 0;
    do {
      for (std::size_t i = 0; i < options.period; ++i, ++steps) time_on_idle_stream();
    } while (steps < options.steps_per_turn && Clock::now() - began < options.turn_limit / 2);
    time_device();
    time_queued(steps);
    end_turn();
  }

  [[nodiscard]] const std::string& name() const noexcept { return row_.name; }

  [[nodiscard]] UpdateTiming result() const {
    UpdateTiming row = row_;
    row.update = timing_of(updates_);
    row.launch = timing_of(launches_);
    row.host = timing_of(hosts_);
    row.device = timing_of(devices_);
    row.step = timing_of(steps_);
    return row;
  }

 private:
  void update() {
    call_way([this] { candidate_.way.update((*next_step_)++); });
  }
  void launch() const { call_way(candidate_.way.launch); }

  void untimed_step() {
    update();
    launch();
    stream_.sync();
  }

  void count_route() {
    if (!candidate_.report) return;
    std::vector<std::size_t>& counts = row_.routes.by_route;
    const auto index = static_cast<std::size_t>(candidate_.report->route);
    counts.resize(std::max(counts.size(), index + 1));
    ++counts[index];
    // Prefer the reason for an instantiation, which is the most expensive route.
    const bool telling = candidate_.report->route == Route::rebuilt || row_.routes[Route::rebuilt] == 0;
    if (telling && !candidate_.report->reason.empty()) row_.reason = candidate_.report->reason;
  }

  void time_on_idle_stream() {
    const auto before = Clock::now();
    update();
    const auto between = Clock::now();
    launch();
    const auto after = Clock::now();
    stream_.sync();
    updates_.emplace_back(between - before);
    launches_.emplace_back(after - between);
    hosts_.emplace_back(after - before);
    count_route();
  }

  void time_device() {
    if (!candidate_.update_queues) update();
    std::optional<StreamBlocker> blocker;
    // Blocking may time out once by chance, if this thread is delayed. After two timeouts, stop blocking.
    if (blocker_timeouts_ < 2) blocker.emplace(stream_, Milliseconds{50} + 4 * hosts_.back());
    stream_.record(start_);
    if (candidate_.update_queues) update();
    launch();
    stream_.record(stop_);
    const bool blocked = blocker && !blocker->gave_up();
    blocker.reset();
    stream_.sync();
    count_route();
    blocker_timeouts_ += blocked ? 0 : 1;
    // Never mix samples with and without enqueue time, and prefer those without.
    if (!blocked && !devices_.empty() && !row_.device_includes_enqueue) return;
    if (blocked && row_.device_includes_enqueue) devices_.clear();
    row_.device_includes_enqueue = !blocked;
    devices_.push_back(stop_.elapsed_since(start_));
  }

  /// Times steps that are queued back to back, from the end of a first step on the device to the end of the
  /// last, so that filling the queue is not counted. If the stream starts late, those two events come too
  /// close together, so the host's time for the calls is a lower bound.
  void time_queued(std::size_t steps) {
    update();
    launch();
    stream_.record(start_);
    const auto began = Clock::now();
    for (std::size_t i = 0; i < steps; ++i) {
      update();
      launch();
      count_route();
    }
    const Milliseconds calls = Clock::now() - began;
    stream_.record(stop_);
    stream_.sync();
    steps_.push_back(std::max<Milliseconds>(stop_.elapsed_since(start_), calls) / static_cast<double>(steps));
  }

  void end_turn() const {
    release_passed();  // Otherwise the next way would compete with the release thread for the driver.
    if (candidate_.way.check) candidate_.way.check();
  }

  CandidateWay candidate_;
  Stream stream_;
  std::size_t* next_step_;
  Event start_;
  Event stop_;
  std::size_t blocker_timeouts_ = 0;
  UpdateTiming row_;
  std::vector<Milliseconds> updates_;
  std::vector<Milliseconds> launches_;
  std::vector<Milliseconds> hosts_;
  std::vector<Milliseconds> devices_;
  std::vector<Milliseconds> steps_;
};

void check(const std::vector<CandidateWay>& candidates, const ComparisonOptions& options) {
  if (std::ranges::all_of(candidates, &CandidateWay::absence))
    fail(Errc::bad_argument, "the options leave no way to measure");
  if (options.rounds == 0) fail(Errc::bad_argument, "rounds is 0, and a median needs a sample");
  if (options.steps_per_turn == 0)
    fail(Errc::bad_argument, "steps_per_turn is 0, and a median needs a sample");
  if (options.period == 0) fail(Errc::bad_argument, "period is 0; it is 1 if every edit is like the last");
  for (const CandidateWay& candidate : candidates) {
    const UpdateWay& way = candidate.way;
    if (way.name.empty()) fail(Errc::bad_argument, "one of the other ways has no name");
    if (candidate.absence == nullptr && (!way.update || !way.launch))
      fail(Errc::bad_argument, "the way \"", way.name, "\" has no ", way.update ? "launch" : "update");
    if (std::ranges::count_if(candidates,
                              [&](const CandidateWay& other) { return other.way.name == way.name; }) > 1)
      fail(Errc::bad_argument, "two ways are both \"", way.name, "\": list each once");
  }
}

}  // namespace

UpdateComparison take_turns(const Stream& stream, std::vector<CandidateWay> candidates,
                            const ComparisonOptions& options) {
  for (const UpdateWay& way : options.others) candidates.push_back({way});
  check(candidates, options);
  check_measurable(stream);
  stream.sync();

  UpdateComparison comparison;
  comparison.location = stream.location();
  std::size_t next_step = 0;
  std::vector<WayTimer> timers;
  timers.reserve(candidates.size());
  for (CandidateWay& candidate : candidates) {
    if (candidate.absence != nullptr) {
      comparison.left_out.push_back({candidate.way.name, candidate.absence});
    } else {
      timers.emplace_back(std::move(candidate), stream, next_step);
    }
  }

  std::optional<Error> first_error;
  std::vector<WayTimer*> order;
  // NOLINTNEXTLINE(performance-inefficient-vector-operation): there are a few, and no clock runs yet.
  for (WayTimer& timer : timers) order.push_back(&timer);
  const auto each_way = [&](const auto& act) {
    for (auto timer = order.begin(); timer != order.end();) {
      try {
        act(**timer);
        ++timer;
      } catch (const WayFailure& failure) {
        stream.sync();
        if (!first_error) first_error = failure.error;
        comparison.left_out.push_back({(*timer)->name(), failure.error.what()});
        timer = order.erase(timer);
      }
    }
    if (order.empty()) throw Error{*first_error};
  };
  try {
    each_way([&](WayTimer& timer) { timer.warm_up(options.warmups); });
    const auto began = Clock::now();
    for (std::size_t round = 0; round < options.rounds; ++round) {
      if (round >= 3 && Clock::now() - began >= options.time_limit) break;
      each_way([&](WayTimer& timer) { timer.take_turn(options); });
      // In a fixed order, a way could meet the same part of a cycle of edits at every turn.
      std::ranges::rotate(order, std::next(order.begin()));
    }
  } catch (...) {
    // Queued steps may use what the caller is about to unwind.
    try {
      stream.sync();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the first exception is the one to report.
    }
    try {
      throw;
    } catch (const JobFailure& carried) {
      std::rethrow_exception(carried.error);
    }
  }
  std::ranges::sort(order);
  for (const WayTimer* timer : order) comparison.rows.push_back(timer->result());
  return comparison;
}

}  // namespace cudag::detail
