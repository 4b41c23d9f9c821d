#pragma once

#include <atomic>
#include <boost/core/noncopyable.hpp>
#include <cudag/graph_exec.hpp>

// What `measure`, `measure_updates` and `profile` share.

namespace cudag::detail {

/// Blocks a stream for the lifetime of this object. Otherwise the first timing event would pass while the
/// launch is still being queued, and the device time would include the wait for that.
class StreamBlocker : boost::noncopyable {
 public:
  /// The stream is unblocked after `patience`, since a launch may itself wait for the stream: under a
  /// debugger, or when the driver's queue is full.
  StreamBlocker(const Stream& stream, Milliseconds patience);
  ~StreamBlocker() { state_->open = true; }

  [[nodiscard]] bool gave_up() const noexcept { return state_->open; }

 private:
  struct State {
    void wait() noexcept;

    Milliseconds patience{};
    std::atomic<bool> open{false};
  };
  using Share = std::shared_ptr<State>;

  Share state_ = std::make_shared<State>();
};

/// Launches `exec`, lets it start only once all of it is queued, and waits for it. The driver submits a graph
/// in parts, so the first part would otherwise run and then wait for the host to submit the next. Under CUPTI
/// that wait is many times as long as a small graph.
void launch_whole_and_wait(GraphExec& exec, const Stream& stream);

/// Throws `Errc::capture` for a stream that is being captured.
void check_measurable(const Stream& stream);

}  // namespace cudag::detail
