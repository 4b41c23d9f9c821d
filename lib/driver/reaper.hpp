#pragma once

#include "support/retired.hpp"

namespace cudag::detail {

/// Starts the release thread, unless it runs. `retire` needs it.
void start_reaper();

/// Destroys `garbage` on the release thread once its fence, if it has one, has passed.
void retire(std::unique_ptr<Retired> garbage) noexcept;

/// Destroys now, on this thread, what the release thread would destroy next.
void release_passed() noexcept;

/// Destroys everything that has been retired so far, waiting for its fences. It gives up after some seconds,
/// since what it waits for may be waiting for the caller.
void release_all() noexcept;

/// To be called before making something whose destruction waits for the device. While the device is kept
/// busy, the release thread is stuck in each of those. So once a few have been made during one of its passes,
/// this waits for the pass to end, but no longer than a second, since the device may be waiting for the
/// caller.
void keep_pace_with_releases() noexcept;

/// Whether this thread is destroying retired things. Nothing may then wait for a device: the driver
/// would hold up every other thread's launches meanwhile.
[[nodiscard]] bool releasing() noexcept;

}  // namespace cudag::detail
