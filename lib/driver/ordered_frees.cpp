#include "driver/ordered_frees.hpp"

#include <algorithm>
#include <atomic>
#include <vector>

#include "driver/release_thread.hpp"
#include "driver/stream_watch.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

constinit thread_local int no_wait_scopes = 0;
constinit std::atomic<std::size_t> parked_bytes{0};

/// The caller holds `capture_begin_mutex()`.
std::vector<OrderedAllocation>& parked() {
  static auto& allocations = *new std::vector<OrderedAllocation>;
  return allocations;
}

/// Removes the allocations from `parked()` for which `free` returns true.
template <class Free>
void unpark(const Free& free) {
  std::erase_if(parked(), [&](const OrderedAllocation& allocation) {
    const bool freed = free(allocation);
    if (freed) parked_bytes -= allocation.bytes;
    return freed;
  });
}

/// Queues the free, unless the stream is being captured or its handle now names another stream. The caller
/// holds `capture_begin_mutex()`, and knows that a stream with this handle is alive.
bool try_to_free(const OrderedAllocation& allocation) noexcept {
  bool done = true;  // After a fault, nothing is left to free.
  quietly_on(allocation.device, [&] {
    unsigned long long id = 0;
    // Asking for the id would invalidate a capture.
    if (!is_capturing(allocation.stream)) cu::StreamGetId(allocation.stream, &id);
    done = id == allocation.stream_id;
    if (done) cu::MemFreeAsync(allocation.memory, allocation.stream);
  });
  return done;
}

}  // namespace

void free_in_order(const OrderedAllocation& allocation, StreamLife life) noexcept {
  try {
    const std::scoped_lock lock{capture_begin_mutex()};
    // The user may begin a capture of the stream at any time, which the release thread would invalidate.
    if (life == StreamLife::alive && !releasing() && try_to_free(allocation)) return;
    parked().push_back(allocation);
    parked_bytes += allocation.bytes;
  } catch (const std::bad_alloc&) {
    quietly_on(allocation.device, [&] {
      wait_for_device();
      cu::MemFree(allocation.memory);
    });
  }
  if (parked_bytes > threshold::most_parked_bytes && no_wait_scopes == 0 && !releasing())
    finish_parked_frees(allocation.device);
}

void queue_parked_frees(CUstream stream) noexcept {
  if (parked_bytes.load(std::memory_order_relaxed) == 0) return;
  const std::scoped_lock lock{capture_begin_mutex()};
  unpark([stream](const OrderedAllocation& each) { return each.stream == stream && try_to_free(each); });
}

void finish_parked_frees(int device) noexcept {
  if (parked_bytes.load(std::memory_order_relaxed) == 0) return;
  quietly_on(device, [device] {
    std::vector<CUdeviceptr> due;
    {
      const std::scoped_lock lock{capture_begin_mutex()};
      due.reserve(parked().size());
      unpark([&](const OrderedAllocation& each) {
        if (each.device == device) due.push_back(each.memory);
        return each.device == device;
      });
    }
    if (!due.empty()) wait_for_device();
    for (const CUdeviceptr memory : due) cu::MemFree(memory);
  });
}

NoDeviceWait::NoDeviceWait() noexcept { ++no_wait_scopes; }
NoDeviceWait::~NoDeviceWait() { --no_wait_scopes; }

}  // namespace cudag::detail
