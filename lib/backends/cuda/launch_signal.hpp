#pragma once

#include "driver/context.hpp"
#include "memory/staging.hpp"
#include "support/retired.hpp"

namespace cudag::detail {

/// A word in pinned memory that the last kernel of a launch sets. The host sees it before the driver's event.
class LaunchSignal final : public Retired {
 public:
  explicit LaunchSignal(StagingBlock block) noexcept;

  [[nodiscard]] std::uint32_t* word() const noexcept {
    return reinterpret_cast<std::uint32_t*>(block_.get());
  }
  [[nodiscard]] bool is_set() const noexcept;

  /// Call this before a launch that will set the word. Returns whether a set word will prove that this launch
  /// is done, which is not so while an earlier launch may still set the word.
  [[nodiscard]] bool expect_launch() noexcept;

  /// Notes that all launches so far have ended.
  void settle() noexcept;

 private:
  StagingBlock block_;
  std::size_t unseen_ = 0;  // Launches since the word was cleared.
};

/// Waits until `signal` is set, unless it is null, or until `end` has passed. Returns true in the second
/// case. Throws if the device has faulted. A long wait sleeps.
bool poll_launch(const LaunchSignal* signal, CUevent end);

}  // namespace cudag::detail
