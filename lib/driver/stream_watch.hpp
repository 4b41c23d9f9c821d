#pragma once

#include <boost/core/noncopyable.hpp>
#include <mutex>
#include <optional>

#include "driver/capture_failure.hpp"
#include "driver/context.hpp"

namespace cudag::detail {

/// Held while cudag begins to capture a stream that other threads know, and while it frees memory in one. A
/// free between another thread's look at the stream and its capture would invalidate that capture.
std::mutex& capture_begin_mutex() noexcept;

/// Notices any use of a stream that is meant to stay unused, by capturing it in relaxed mode. The driver then
/// also fails a wait for the stream or the device and, if the stream is a blocking one, any call in the
/// legacy default stream. The device must be current.
class StreamWatch : boost::noncopyable {
 public:
  enum class Outcome : unsigned char { unused, work_queued, call_failed };

  /// Does nothing if the stream is being captured already.
  void start(CUstream stream);
  [[nodiscard]] bool active() const noexcept { return stream_.has_value(); }
  /// Drops any work that was queued.
  [[nodiscard]] Outcome stop();
  /// The call behind the last `Outcome::call_failed`, if the driver tells.
  [[nodiscard]] std::optional<FailedCall> failed_call() const { return log_.call_that_invalidated(); }

 private:
  std::optional<CUstream> stream_;
  ErrorLogPosition log_;
};

}  // namespace cudag::detail
