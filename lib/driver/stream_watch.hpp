#pragma once

#include <boost/core/noncopyable.hpp>
#include <mutex>
#include <optional>

#include "driver/capture_failure.hpp"
#include "driver/context.hpp"

namespace cudag::detail {

/// Held while cudag begins to capture a stream that other threads know, and while it frees memory in one.
/// Without the lock, a capture could begin between the freeing thread's check of the stream and its free,
/// which would invalidate that capture.
std::mutex& capture_begin_mutex() noexcept;

/// Notices any use of a stream that is meant to stay unused, by capturing it in relaxed mode. The driver then
/// also fails a wait for the stream or the device and, if the stream is a blocking one, any call in the
/// legacy default stream. The device must be current.
class StreamWatch : boost::noncopyable {
 public:
  enum class Outcome : unsigned char { unused, work_queued, call_failed };

  explicit StreamWatch(int device) noexcept : device_{device} {}
  ~StreamWatch() {
    if (active()) graph_->discard();
  }

  /// Begins watching. Does nothing if the stream is being captured already.
  void start(CUstream stream);
  [[nodiscard]] bool active() const noexcept { return stream_.has_value(); }
  /// Ends the watch and reports what it saw. Any work that was queued in the stream is discarded.
  [[nodiscard]] Outcome stop();

 private:
  int device_;
  std::optional<SpareGraph> graph_;  // Capturing into an existing graph takes a quarter of the time.
  std::optional<CUstream> stream_;
};

}  // namespace cudag::detail
