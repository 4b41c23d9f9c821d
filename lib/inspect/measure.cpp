#include <algorithm>
#include <cmath>
#include <cudag/measure.hpp>
#include <thread>

#include "driver/context.hpp"
#include "driver/stream_state.hpp"
#include "graph/live_node.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace {

using Clock = std::chrono::steady_clock;

/// Holds up a stream for its own life. Without it the first event would pass while the launch is still
/// being queued, and the device time would include the wait for that.
class Hold : boost::noncopyable {
 public:
  explicit Hold(const Stream& stream) {
    if (stream.location().is_host()) {
      Internals::state(stream)->queue->push([state = state_] { state->wait(); });
      return;
    }
    const DeviceScope scope{stream.location().device().ordinal()};
    auto share = std::make_unique<Share>(state_);
    cu::LaunchHostFunc(
        stream.native_handle(),
        [](void* data) { (*std::unique_ptr<Share>{static_cast<Share*>(data)})->wait(); }, share.get());
    static_cast<void>(share.release());  // NOLINT(bugprone-unused-return-value): the callback has it.
  }
  ~Hold() { state_->open = true; }

  [[nodiscard]] bool gave_up() const noexcept { return state_->open; }

 private:
  struct State {
    // A launch may itself wait for the stream: under a debugger, or when the driver's queue is full.
    void wait() noexcept {
      const auto deadline = Clock::now() + std::chrono::seconds{1};
      while (!open && Clock::now() < deadline) std::this_thread::yield();
      open = true;
    }
    std::atomic<bool> open{false};
  };
  using Share = std::shared_ptr<State>;

  Share state_ = std::make_shared<State>();
};

class Samples {
 public:
  void add(Milliseconds sample) { sorted_.insert(std::ranges::upper_bound(sorted_, sample), sample); }

  [[nodiscard]] Timing summary() const {
    return {quantile(0.5), quantile(0.75) - quantile(0.25), sorted_.front(), sorted_.back()};
  }

  /// Under normal noise, the median's standard error is 0.93 interquartile ranges over the root of the count.
  [[nodiscard]] bool stable(double tolerance) const {
    const Timing timing = summary();
    return 0.93 * timing.spread / std::sqrt(static_cast<double>(sorted_.size())) < tolerance * timing.median;
  }

 private:
  [[nodiscard]] Milliseconds quantile(double share) const {
    const double position = share * static_cast<double>(sorted_.size() - 1);
    const auto below = static_cast<std::size_t>(position);
    const std::size_t above = std::min(below + 1, sorted_.size() - 1);
    return sorted_[below] + (sorted_[above] - sorted_[below]) * (position - static_cast<double>(below));
  }

  std::vector<Milliseconds> sorted_;
};

void check(const GraphExec& exec, const Stream& stream, const MeasureOptions& options) {
  detail::check_stream(stream, exec.location());
  if (options.max_samples == 0) fail(Errc::bad_argument, "max_samples is 0, and a median needs a sample");
  if (std::isnan(options.tolerance) || options.tolerance < 0) {
    fail(Errc::bad_argument, "the tolerance is ", options.tolerance, ", and must be 0 or more");
  }
  if (stream.location().is_host()) {
    if (options.cache == Cache::cold)
      fail(Errc::unsupported, "Cache::cold needs a device, and the exec runs on the host");
    return;
  }
  const DeviceScope scope{stream.location().device().ordinal()};
  if (detail::is_capturing(stream.native_handle())) {
    fail(Errc::capture, "nothing runs in a stream that is being captured, so nothing can be measured in it");
  }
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
    std::optional<Hold> hold;
    if (!result.device_includes_enqueue) hold.emplace(stream);
    stream.record(start);
    const auto before = Clock::now();
    exec.launch(stream);
    const auto after = Clock::now();
    stream.record(stop);
    result.device_includes_enqueue = !hold || hold->gave_up();
    hold.reset();
    stream.sync();
    enqueue.add(after - before);
    device.add(stop.elapsed_since(start));
  } while (++result.samples < options.max_samples && !enough());
  result.device = device.summary();
  result.enqueue = enqueue.summary();
  return result;
}

}  // namespace cudag
