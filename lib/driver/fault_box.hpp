#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <utility>

#include "support/exit.hpp"

namespace cudag::detail {

/// Keeps the first exception that queued user code threw, until `rethrow` is called.
class FaultBox {
 public:
  void keep(std::exception_ptr fault) noexcept {
    const std::scoped_lock lock{mutex_};
    if (!fault_) fault_ = std::move(fault);
    filled_.store(true, std::memory_order_release);
    ever_filled.store(true, std::memory_order_release);
  }

  [[nodiscard]] bool filled() const noexcept { return filled_.load(std::memory_order_acquire); }
  /// False for as long as no box of the process has had an exception.
  [[nodiscard]] static bool any_filled() noexcept { return ever_filled.load(std::memory_order_acquire); }

  /// Throws the kept exception, if there is one, and empties the box.
  void rethrow() {
    if (!filled_.load(std::memory_order_acquire)) return;
    const std::scoped_lock lock{mutex_};
    filled_.store(false, std::memory_order_relaxed);
    if (fault_) std::rethrow_exception(std::exchange(fault_, nullptr));
  }

 private:
  static inline std::atomic<bool> ever_filled{false};

  std::mutex mutex_;
  std::exception_ptr fault_;
  std::atomic<bool> filled_{false};
};

/// Runs queued user code inside a `UserCall`, and returns the exception that it threw, or null.
template <class F>
[[nodiscard]] std::exception_ptr run_user_code(const F& code) noexcept {
  try {
    const UserCall call;
    code();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace cudag::detail
