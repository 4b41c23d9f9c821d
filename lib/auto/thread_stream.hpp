#pragma once

#include <atomic>

#include "driver/context.hpp"

namespace cudag::detail {

/// Lets any thread queue work that belongs in one thread's per-thread default stream, which only that thread
/// can name. The work runs in a stream of its own, between two events. The device must be current.
class ThreadStream {
 public:
  explicit ThreadStream(int device) : device_{device} {}

  [[nodiscard]] int device() const noexcept { return device_; }

  /// Called by the owner before it holds a batch.
  void begin_batch(bool stream_has_work) {
    follows_work_ = stream_has_work;
    if (follows_work_) cu::EventRecord(before_.get(), CU_STREAM_PER_THREAD);
  }

  /// Called by another thread. `queue` gets the stream to use.
  template <class Queue>
  void stand_in(const Queue& queue) {
    if (follows_work_) cu::StreamWaitEvent(side_.get(), before_.get(), 0);
    queue(side_.get());
    cu::EventRecord(after_.get(), side_.get());
    must_join_ = true;
  }

  /// The owner must call `join` before any other call of CUDA's.
  [[nodiscard]] bool must_join() const noexcept { return must_join_; }
  void join() {
    must_join_ = false;
    cu::StreamWaitEvent(CU_STREAM_PER_THREAD, after_.get(), 0);
  }

 private:
  int device_;
  // A blocking stream, since the legacy default stream must order it as it does the thread's own.
  OwnedStream side_ = make_stream(CU_STREAM_DEFAULT);
  // Not from the library's pool, whose lock a thread may hold while it waits for the engine's.
  OwnedEvent before_ = make_event();
  OwnedEvent after_ = make_event();
  bool follows_work_ = false;
  std::atomic<bool> must_join_{false};
};

}  // namespace cudag::detail
