#pragma once

#include <atomic>
#include <cudag/stream.hpp>
#include <optional>

#include "driver/driver.hpp"
#include "driver/fault_box.hpp"
#include "driver/host_queue.hpp"

namespace cudag::detail {

/// A stream that cudag made: the driver's, or a queue on the host.
struct StreamState : boost::noncopyable {
  StreamState(Location where, const StreamOptions& options);
  ~StreamState();

  Location location;
  std::shared_ptr<FaultBox> faults = std::make_shared<FaultBox>();
  CUstream native = nullptr;
  std::optional<HostQueue> queue;
  std::atomic<std::uint64_t> last_wait{
      0};  ///< The `unique_number` at the start of the last wait that has ended.
};

/// Comes before the library queues anything in `stream`, or waits for it. It launches the calls that a
/// recorder holds for the stream, and queues the frees that were parked for it.
void catch_up(const Stream& stream);

/// Waits for the work in `stream`, and leaves any kept exception for `sync`.
void wait_for(const Stream& stream);

/// Throws `Errc::bad_argument` unless `stream` can run the work of an exec at `location`.
void check_stream(const Stream& stream, Location location);

}  // namespace cudag::detail
