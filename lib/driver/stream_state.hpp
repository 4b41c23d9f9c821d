#pragma once

#include <atomic>
#include <cudag/stream.hpp>
#include <optional>

#include "driver/driver.hpp"
#include "driver/fault_box.hpp"
#include "driver/host_queue.hpp"

namespace cudag::detail {

/// The state behind a `Stream` that cudag created, which is either a CUDA stream or a queue on the host.
struct StreamState : boost::noncopyable {
  StreamState(Location where, const StreamOptions& options);
  ~StreamState();

  Location location;
  std::shared_ptr<FaultBox> faults = std::make_shared<FaultBox>();
  CUstream native = nullptr;
  std::optional<HostQueue> queue;
  /// The `unique_number` that was taken at the start of the last completed wait.
  std::atomic<std::uint64_t> last_wait{0};
};

/// Launches the calls that a recorder holds for `stream`, and queues the frees that were parked for it. The
/// library calls this before it queues anything in a stream or waits for one.
void catch_up(const Stream& stream);

/// Waits for the work in `stream`, and leaves any kept exception for `sync`.
void wait_for(const Stream& stream);

/// Throws `Errc::bad_argument` unless `stream` can run the work of an exec at `location`.
void check_stream(const Stream& stream, Location location);

}  // namespace cudag::detail
