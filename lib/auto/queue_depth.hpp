#pragma once

#include <utility>

#include "driver/context.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {

/// Tells when the driver's queue may be filling up. A launch then blocks, which the engine must not do while
/// it holds its lock: another thread may have to make a call before the queue can move. The device must be
/// current.
class QueueDepth {
 public:
  void note_launches(std::size_t count) noexcept { unchecked_ += count; }

  void note_empty() noexcept {
    unchecked_ = 0;
    is_marked_ = was_behind_ = is_deep_ = false;
  }

  /// Now and then, this puts an event in `stream`, and asks whether the one before has been reached.
  [[nodiscard]] bool is_deep(CUstream stream) {
    if (unchecked_ < threshold::launches_per_depth_check) return is_deep_;
    unchecked_ = 0;
    const bool is_behind = is_marked_ && cu::EventQuery.attempt(mark_.get()) == CUDA_ERROR_NOT_READY;
    if (!is_behind) cu::EventRecord(mark_.get(), stream);
    is_marked_ = true;
    // An event that took long to reach has many launches behind it.
    is_deep_ = std::exchange(was_behind_, is_behind) || is_behind;
    return is_deep_;
  }

 private:
  OwnedEvent mark_ = make_event();
  std::size_t unchecked_ = 0;
  bool is_marked_ = false;
  bool was_behind_ = false;
  bool is_deep_ = false;
};

}  // namespace cudag::detail
