#include "backends/cuda/launch_signal.hpp"

#include <atomic>
#include <thread>

#include "support/thresholds.hpp"

namespace cudag::detail {

LaunchSignal::LaunchSignal(StagingBlock block) noexcept : block_{std::move(block)} { settle(); }

bool LaunchSignal::is_set() const noexcept {
  return std::atomic_ref{*word()}.load(std::memory_order_acquire) != 0;
}

bool LaunchSignal::expect_launch() noexcept {
  if (unseen_ == 1 && is_set()) settle();
  return ++unseen_ == 1;
}

void LaunchSignal::settle() noexcept {
  std::atomic_ref{*word()}.store(0);
  unseen_ = 0;
}

bool poll_launch(const LaunchSignal* signal, CUevent end) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  for (Clock::time_point now = start;; now = Clock::now()) {
    for (const auto next_query = now + threshold::query_interval;
         signal != nullptr && Clock::now() < next_query;) {
      if (signal->is_set()) return false;
    }
    const CUresult result = cu::EventQuery.attempt(end);
    if (result == CUDA_SUCCESS) return true;
    if (result != CUDA_ERROR_NOT_READY) fail_driver("cuEventQuery", result);
    if (now - start <= threshold::spin_time) continue;
    signal = nullptr;
    std::this_thread::sleep_for((now - start) / threshold::sleep_divisor);
  }
}

}  // namespace cudag::detail
