#pragma once

#include <pthread.h>

#include <atomic>

namespace cudag::detail {

/// Rises in the child at each `fork`. A thread that was started at a lower count is not in this process.
inline unsigned fork_count() noexcept {
  static std::atomic<unsigned> count{0};
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count.load(std::memory_order_relaxed);
}

}  // namespace cudag::detail
