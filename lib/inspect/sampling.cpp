#include "inspect/sampling.hpp"

#include <algorithm>
#include <cudag/measure.hpp>
#include <numeric>
#include <thread>

#include "driver/context.hpp"
#include "driver/stream_state.hpp"
#include "support/fail.hpp"
#include "support/internals.hpp"

namespace cudag {

detail::StreamBlocker::StreamBlocker(const Stream& stream, Milliseconds patience) {
  state_->patience = patience;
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

void detail::StreamBlocker::State::wait() noexcept {
  const auto began = std::chrono::steady_clock::now();
  while (!open && std::chrono::steady_clock::now() - began < patience) std::this_thread::yield();
  open = true;
}

void detail::launch_whole_and_wait(GraphExec& exec, const Stream& stream) {
  {
    const StreamBlocker blocker{stream, std::chrono::seconds{1}};
    exec.launch(stream);
  }
  stream.sync();
}

void detail::check_measurable(const Stream& stream) {
  catch_up(stream);
  if (stream.location().is_host()) return;
  const DeviceScope scope{stream.location().device().ordinal()};
  if (is_capturing(stream.native_handle())) {
    fail(Errc::capture, "nothing runs in a stream that is being captured, so nothing can be measured in it");
  }
}

Timing timing_of(std::vector<Milliseconds> samples) {
  if (samples.empty()) fail(Errc::bad_argument, "there are no samples, and a median needs one");
  if (!std::ranges::is_sorted(samples)) std::ranges::sort(samples);
  const auto quantile = [&](double share) {
    const double position = share * static_cast<double>(samples.size() - 1);
    const auto below = static_cast<std::size_t>(position);
    const std::size_t above = std::min(below + 1, samples.size() - 1);
    return samples[below] + (samples[above] - samples[below]) * (position - static_cast<double>(below));
  };
  const Milliseconds sum = std::accumulate(samples.begin(), samples.end(), Milliseconds{});
  return {.median = quantile(0.5),
          .spread = quantile(0.75) - quantile(0.25),
          .min = samples.front(),
          .max = samples.back(),
          .first_quartile = quantile(0.25),
          .third_quartile = quantile(0.75),
          .mean = sum / static_cast<double>(samples.size()),
          .samples = samples.size()};
}

}  // namespace cudag
