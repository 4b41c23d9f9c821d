#include <algorithm>
#include <cudag/measure.hpp>
#include <deque>
#include <map>

#include "driver/context.hpp"
#include "driver/release_thread.hpp"
#include "driver/stream_state.hpp"
#include "memory/memory.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

/// A fence that passes once every flush that was queued, in any stream, has finished.
class QueuedFlushes final : public Fence {
 public:
  /// An event for the next flush. The device must be current.
  CUevent next(int device) {
    while (!ends_.empty() && has_passed(ends_.front())) ends_.pop_front();
    return ends_.emplace_back(device);
  }

  [[nodiscard]] bool passed() const noexcept override { return std::ranges::all_of(ends_, has_passed); }
  void wait_until_passed() const noexcept override {
    for (const SpareEvent& end : ends_) cu::EventSynchronize.quietly(end);
  }

 private:
  std::deque<SpareEvent> ends_;
};

struct FlushMemory final : Retired {
  explicit FlushMemory(Device owner) : device{owner.ordinal()}, words{owner.l2_bytes() / sizeof(unsigned)} {
    cu::MemAlloc(&data, words * sizeof(unsigned));
  }
  ~FlushMemory() override { free_without_waiting(device, data); }

  int device;
  std::size_t words;
  CUdeviceptr data = 0;
};

/// Owns the memory with which one thread flushes one device's L2 cache. The device must be current, except in
/// the destructor.
class FlushBuffer : boost::noncopyable {
 public:
  explicit FlushBuffer(Device device) : memory_{std::make_unique<FlushMemory>(device)} {
    memory_->fence = queued_;
    start_release_thread();
  }

  // A thread's exit does not wait for a stream, which may itself be waiting for that exit.
  ~FlushBuffer() {
    if (!queued_->passed()) retire(std::move(memory_));
  }

  void flush(CUstream stream) {
    CUevent end = queued_->next(memory_->device);
    cu::MemsetD32Async(memory_->data, 0, memory_->words, stream);
    cu::EventRecord(end, stream);
  }

 private:
  std::shared_ptr<QueuedFlushes> queued_ = std::make_shared<QueuedFlushes>();
  std::unique_ptr<FlushMemory> memory_;
};

static_assert(!std::is_move_constructible_v<FlushBuffer> && !std::is_move_assignable_v<FlushBuffer> &&
              std::is_nothrow_destructible_v<FlushBuffer>);

thread_local bool buffers_are_gone = false;

struct ThreadBuffers {
  ~ThreadBuffers() { buffers_are_gone = true; }
  std::map<int, FlushBuffer> by_device;
};

}  // namespace
}  // namespace detail

void flush_l2(const Stream& stream) {
  if (stream.location().is_host()) {
    fail(Errc::unsupported, "only a device's L2 cache can be flushed, and the stream is on the host");
  }
  detail::catch_up(stream);
  const Device device = stream.location().device();
  const DeviceScope scope{device.ordinal()};
  CUstream raw = stream.native_handle();
  if (detail::is_capturing(raw)) {
    fail(Errc::capture, "a flush cannot be captured, since its buffer goes with this thread: ",
         "add a fill of a Buffer of Device::l2_bytes() to the graph");
  }
  // The destructor of a static or of another thread-local object may get here.
  if (detail::buffers_are_gone) return detail::FlushBuffer{device}.flush(raw);
  thread_local detail::ThreadBuffers buffers;
  buffers.by_device.try_emplace(device.ordinal(), device).first->second.flush(raw);
}

}  // namespace cudag
