#pragma once

// Frees memory in stream order. By the time of the free, a raw stream may have been destroyed, and any stream
// may be in a stream capture. Such a free is parked (postponed) until the library is next given that stream.

#include <boost/core/noncopyable.hpp>
#include <cstddef>

#include "driver/driver.hpp"

namespace cudag::detail {

/// Memory from `cuMemAllocAsync`.
struct OrderedAllocation {
  int device = 0;
  CUstream stream = nullptr;
  unsigned long long stream_id = 0;  ///< Identifies the stream, since the driver reuses stream handles.
  CUdeviceptr memory = 0;
  std::size_t bytes = 0;
};

enum class StreamLife : unsigned char { alive, unknown };

/// Frees the memory after the work that is now in its stream, or parks the free. If the parked bytes
/// then exceed `threshold::most_parked_bytes`, waits for the device and frees its parked memory, except on
/// the release thread or inside a `NoDeviceWait`.
void free_in_order(const OrderedAllocation& allocation, StreamLife life) noexcept;

/// Queues the frees that are parked for `stream`, which is alive.
void queue_parked_frees(CUstream stream) noexcept;

/// If `device` has parked frees, waits for the device and frees that memory.
void finish_parked_frees(int device) noexcept;

/// Keeps `free_in_order` from waiting for the device on this thread, for the lifetime of this object.
class NoDeviceWait : boost::noncopyable {
 public:
  NoDeviceWait() noexcept;
  ~NoDeviceWait();
};

}  // namespace cudag::detail
