#include <algorithm>
#include <cmath>
#include <cudag/measure.hpp>

#include "driver/stream_state.hpp"
#include "inspect/sampling.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace {

using Clock = std::chrono::steady_clock;

class Samples {
 public:
  void add(Milliseconds sample) { sorted_.insert(std::ranges::upper_bound(sorted_, sample), sample); }

  [[nodiscard]] Timing summary() const { return timing_of(sorted_); }

  /// Under normal noise, the median's standard error is 0.93 interquartile ranges over the root of the count.
  [[nodiscard]] bool stable(double tolerance) const {
    const Timing timing = summary();
    return 0.93 * timing.spread / std::sqrt(static_cast<double>(sorted_.size())) < tolerance * timing.median;
  }

 private:
  std::vector<Milliseconds> sorted_;
};

void check(const GraphExec& exec, const Stream& stream, const MeasureOptions& options) {
  detail::check_stream(stream, exec.location());
  if (options.max_samples == 0) fail(Errc::bad_argument, "max_samples is 0, and a median needs a sample");
  if (std::isnan(options.tolerance) || options.tolerance < 0) {
    fail(Errc::bad_argument, "the tolerance is ", options.tolerance, ", and must be 0 or more");
  }
  if (stream.location().is_host() && options.cache == Cache::cold)
    fail(Errc::unsupported, "Cache::cold needs a device, and the exec runs on the host");
  detail::check_measurable(stream);
}

}  // namespace

Measurement measure(GraphExec& exec, const Stream& stream, const MeasureOptions& options) {
  check(exec, stream, options);
  const Event start;
  const Event stop;
  stream.record(start);  // The first record makes the driver's event, which is not to be timed.
  stream.record(stop);
  for (std::size_t i = 0; i < options.warmups; ++i) exec.launch(stream);
  stream.sync();

  Measurement result;
  Samples device;
  Samples enqueue;
  const auto began = Clock::now();
  const auto enough = [&] {
    return result.samples >= options.min_samples &&
           (device.stable(options.tolerance) || Clock::now() - began >= options.time_limit);
  };
  do {
    if (options.cache == Cache::cold) flush_l2(stream);
    std::optional<detail::StreamBlocker> blocker;
    if (!result.device_includes_enqueue) blocker.emplace(stream, std::chrono::seconds{1});
    stream.record(start);
    const auto before = Clock::now();
    exec.launch(stream);
    const auto after = Clock::now();
    stream.record(stop);
    result.device_includes_enqueue = !blocker || blocker->gave_up();
    blocker.reset();
    stream.sync();
    enqueue.add(after - before);
    device.add(stop.elapsed_since(start));
  } while (++result.samples < options.max_samples && !enough());
  result.device = device.summary();
  result.enqueue = enqueue.summary();
  return result;
}

}  // namespace cudag
