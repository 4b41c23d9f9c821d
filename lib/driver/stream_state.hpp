#pragma once

#include <cudag/stream.hpp>
#include <optional>

#include "driver/driver.hpp"
#include "driver/fault_box.hpp"
#include "driver/host_queue.hpp"

namespace cudag::detail {

/// A stream that cudag made: the driver's, or a queue on the host.
struct StreamState : boost::noncopyable {
  explicit StreamState(Location where);
  ~StreamState();

  Location location;
  std::shared_ptr<FaultBox> faults = std::make_shared<FaultBox>();
  CUstream native = nullptr;
  std::optional<HostQueue> queue;
};

/// Waits for the work in `stream`, and leaves any kept exception for `sync`.
void wait_for(const Stream& stream);

/// Throws `Errc::bad_argument` unless `stream` can run the work of an exec at `location`.
void check_stream(const Stream& stream, Location location);

}  // namespace cudag::detail
