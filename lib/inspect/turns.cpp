#include "inspect/turns.hpp"

#include <algorithm>

#include "driver/reaper.hpp"
#include "inspect/sampling.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

using Clock = std::chrono::steady_clock;

/// Thrown for an `Error` of a way's own.
struct Withdrawal {
  Error error;
};

template <class Call>
void as_the_way(const Call& call) {
  try {
    call();
  } catch (const Error& error) {
    throw Withdrawal{error};
  }
}

/// One way, and its samples.
class Contender {
 public:
  /// `next_step` is shared with the other ways.
  Contender(Entrant entrant, const Stream& stream, std::size_t& next_step)
      : entrant_{std::move(entrant)}, stream_{stream}, next_step_{&next_step} {
    row_.name = entrant_.way.name;
    row_.exec_options = entrant_.exec_options;
    row_.recorder_options = entrant_.recorder_options;
    stream_.record(start_);  // The first record makes the driver's event, which is not to be timed.
    stream_.record(stop_);
  }

  void warm_up(std::size_t steps) {
    for (std::size_t i = 0; i < steps; ++i) untimed_step();
    if (steps > 0) end_turn();
  }

  void take_turn(const ComparisonOptions& options) {
    untimed_step();  // It catches up with the edits that the other ways made.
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
    as_the_way([this] { entrant_.way.update((*next_step_)++); });
  }
  void launch() const { as_the_way(entrant_.way.launch); }

  void untimed_step() {
    update();
    launch();
    stream_.sync();
  }

  void count_route() {
    if (!entrant_.report) return;
    std::vector<std::size_t>& counts = row_.routes.by_route;
    const auto index = static_cast<std::size_t>(entrant_.report->route);
    counts.resize(std::max(counts.size(), index + 1));
    ++counts[index];
    // A whole instantiation is the dearest route, wherever it stands among the enumerators.
    const bool telling = entrant_.report->route == Route::rebuilt || row_.routes[Route::rebuilt] == 0;
    if (telling && !entrant_.report->reason.empty()) row_.reason = entrant_.report->reason;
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
    if (!entrant_.update_queues) update();
    std::optional<Hold> hold;
    // One hold may run out by chance, if this thread is held up. After two, the way is not held again.
    if (holds_given_up_ < 2) hold.emplace(stream_, Milliseconds{50} + 4 * hosts_.back());
    stream_.record(start_);
    if (entrant_.update_queues) update();
    launch();
    stream_.record(stop_);
    const bool held = hold && !hold->gave_up();
    hold.reset();
    stream_.sync();
    count_route();
    holds_given_up_ += held ? 0 : 1;
    // The samples are all of one sort, and the cleaner one if there is any.
    if (!held && !devices_.empty() && !row_.device_includes_enqueue) return;
    if (held && row_.device_includes_enqueue) devices_.clear();
    row_.device_includes_enqueue = !held;
    devices_.push_back(stop_.elapsed_since(start_));
  }

  /// From the end of one step on the device to the end of the last, so that filling the queue is not counted.
  /// If the stream is late to begin, those ends come close together, but no loop is faster than its calls.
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
    release_passed();  // Or the next way would share the driver with the release thread.
    if (entrant_.way.check) entrant_.way.check();
  }

  Entrant entrant_;
  Stream stream_;
  std::size_t* next_step_;
  Event start_;
  Event stop_;
  std::size_t holds_given_up_ = 0;
  UpdateTiming row_;
  std::vector<Milliseconds> updates_;
  std::vector<Milliseconds> launches_;
  std::vector<Milliseconds> hosts_;
  std::vector<Milliseconds> devices_;
  std::vector<Milliseconds> steps_;
};

void check(const std::vector<Entrant>& entrants, const ComparisonOptions& options) {
  if (std::ranges::all_of(entrants, &Entrant::absence))
    fail(Errc::bad_argument, "the options leave no way to measure");
  if (options.rounds == 0) fail(Errc::bad_argument, "rounds is 0, and a median needs a sample");
  if (options.steps_per_turn == 0)
    fail(Errc::bad_argument, "steps_per_turn is 0, and a median needs a sample");
  if (options.period == 0) fail(Errc::bad_argument, "period is 0; it is 1 if every edit is like the last");
  for (const Entrant& entrant : entrants) {
    const UpdateWay& way = entrant.way;
    if (way.name.empty()) fail(Errc::bad_argument, "one of the other ways has no name");
    if (entrant.absence == nullptr && (!way.update || !way.launch))
      fail(Errc::bad_argument, "the way \"", way.name, "\" has no ", way.update ? "launch" : "update");
    if (std::ranges::count_if(entrants, [&](const Entrant& other) { return other.way.name == way.name; }) > 1)
      fail(Errc::bad_argument, "two ways are both \"", way.name, "\": list each once");
  }
}

}  // namespace

UpdateComparison take_turns(const Stream& stream, std::vector<Entrant> entrants,
                            const ComparisonOptions& options) {
  for (const UpdateWay& way : options.others) entrants.push_back({way});
  check(entrants, options);
  check_measurable(stream);
  stream.sync();

  UpdateComparison comparison;
  comparison.location = stream.location();
  std::size_t next_step = 0;
  std::vector<Contender> contenders;
  contenders.reserve(entrants.size());
  for (Entrant& entrant : entrants) {
    if (entrant.absence != nullptr) {
      comparison.left_out.push_back({entrant.way.name, entrant.absence});
    } else {
      contenders.emplace_back(std::move(entrant), stream, next_step);
    }
  }

  std::optional<Error> first_error;
  std::vector<Contender*> order;
  // NOLINTNEXTLINE(performance-inefficient-vector-operation): there are a few, and no clock runs yet.
  for (Contender& contender : contenders) order.push_back(&contender);
  const auto each_way = [&](const auto& act) {
    for (auto contender = order.begin(); contender != order.end();) {
      try {
        act(**contender);
        ++contender;
      } catch (const Withdrawal& withdrawal) {
        stream.sync();
        if (!first_error) first_error = withdrawal.error;
        comparison.left_out.push_back({(*contender)->name(), withdrawal.error.what()});
        contender = order.erase(contender);
      }
    }
    if (order.empty()) throw Error{*first_error};
  };
  try {
    each_way([&](Contender& contender) { contender.warm_up(options.warmups); });
    const auto began = Clock::now();
    for (std::size_t round = 0; round < options.rounds; ++round) {
      if (round >= 3 && Clock::now() - began >= options.time_limit) break;
      each_way([&](Contender& contender) { contender.take_turn(options); });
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
    } catch (const NotTheWays& carried) {
      std::rethrow_exception(carried.error);
    }
  }
  std::ranges::sort(order);
  for (const Contender* contender : order) comparison.rows.push_back(contender->result());
  return comparison;
}

}  // namespace cudag::detail
