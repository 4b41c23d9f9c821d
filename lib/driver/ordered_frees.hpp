#pragma once

// Frees in stream order. A raw stream may have been destroyed before its memory is freed, and any stream may
// be in a capture then. Such a free is parked until the library is next given that stream.

#include <boost/core/noncopyable.hpp>
#include <cstddef>

#include "driver/driver.hpp"

namespace cudag::detail {

/// Memory from `cuMemAllocAsync`.
struct OrderedAllocation {
  int device = 0;
  CUstream stream = nullptr;
  unsigned long long stream_id = 0;  ///< The driver gives a destroyed stream's handle to the next.
  CUdeviceptr memory = 0;
  std::size_t bytes = 0;
};

enum class StreamLife : unsigned char { alive, unknown };

/// Frees the memory after the work that its stream has now. If more than 64 MiB are parked then, it waits for
/// the device and frees them all, unless the library itself has dropped the memory.
void free_in_order(const OrderedAllocation& allocation, StreamLife life) noexcept;

/// Queues the frees that are parked for `stream`, which is alive.
void queue_parked_frees(CUstream stream) noexcept;

/// Waits for `device` if it has parked frees, and makes them.
void finish_parked_frees(int device) noexcept;

/// Held while the library drops memory in a call that must not wait for the device.
class NoDeviceWait : boost::noncopyable {
 public:
  NoDeviceWait() noexcept;
  ~NoDeviceWait();
};

}  // namespace cudag::detail
