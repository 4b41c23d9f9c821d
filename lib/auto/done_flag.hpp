#pragma once

#include <atomic>
#include <cudag/device.hpp>

#include "batch/launch_batcher.hpp"

namespace cudag::detail {

/// A word of pinned memory that the last kernel of a batch sets. The host sees that several microseconds
/// before a wait of the runtime's would end. One thread uses it at a time.
class DoneFlag {
 public:
  /// `device` is current.
  DoneFlag(std::uint32_t* word, int device);

  /// Returns false if the flag is in use, or if the device needs the runtime's wait. Otherwise `give_back`
  /// must follow, once the batch has ended or failed.
  [[nodiscard]] bool take() noexcept;
  void give_back() noexcept { taken_.store(false, std::memory_order_release); }

  /// Holds `last` if that is given, and makes the batch set the flag. There must be room for two kernels.
  void end_batch(LaunchBatcher& batcher, const TransferOperands* last) const;

  /// Returns false if the flag is not set soon. The work is then long, or has failed.
  [[nodiscard]] bool poll() const noexcept;

 private:
  std::uint32_t* word_;
  bool is_usable_;
  std::atomic<bool> taken_{false};
};

}  // namespace cudag::detail
