#pragma once

#include "support/retired.hpp"

namespace cudag::detail {

/// Starts the release thread, which destroys retired objects, if it is not running. `retire` needs it.
void start_release_thread();

/// Destroys `garbage` on the release thread once its fence, if it has one, has passed.
void retire(std::unique_ptr<Retired> garbage) noexcept;

/// Destroys now, on this thread, what the release thread would destroy next.
void release_passed() noexcept;

/// Destroys everything that has been retired so far, waiting for its fences. Gives up after five seconds,
/// since the queued work may itself be waiting for the caller.
void release_all() noexcept;

/// Keeps the caller from outrunning the release thread. Call this before creating an object whose destruction
/// waits for the device, since each such object blocks the release thread while the device is busy. After
/// `threshold::most_ahead_of_releases` calls during one pass of that thread, this waits for the pass to end.
/// The wait lasts a second at most, since the device may be waiting for the caller.
void keep_pace_with_releases() noexcept;

/// Whether this thread is destroying retired objects. Nothing may then wait for a device: the driver would
/// hold up every other thread's launches meanwhile.
[[nodiscard]] bool releasing() noexcept;

}  // namespace cudag::detail
