#pragma once

#include <cudag/auto.h>

#include <array>
#include <string>

#include "batch/launch_batcher.hpp"

namespace cudag::detail {

/// Why a launch, a fill or a copy went straight to the runtime.
enum class Passed : unsigned char {
  turned_off,
  not_set_up,
  slower_in_batches,
  first_in_stream,
  unusual_stream,
  has_attributes,
  unproven_launch,
  unusual_transfer,
  stream_is_busy,
  watcher_not_alert,
};

/// What cudag-auto has done, for `cudag_auto_stats` and the log.
struct Tally {
  [[nodiscard]] cudag_auto_counts counts() const noexcept;
  [[nodiscard]] std::string log() const;

  std::array<std::size_t, static_cast<std::size_t>(Passed::watcher_not_alert) + 1> passed{};
  LaunchBatcher::Counts held;
  const char* off = nullptr;
};

}  // namespace cudag::detail
