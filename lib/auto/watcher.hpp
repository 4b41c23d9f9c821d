#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>

namespace cudag::detail {

/// A thread that calls a function every few microseconds, so that held launches start even if the program
/// makes no further call. It spins, since no sleep is that short and that sure.
class Watcher {
 public:
  void start(std::function<void()> look);
  /// Ends the thread, and waits for that.
  void stop() noexcept;
  /// Forgets the thread without joining it. The child of a `fork` calls this, since it has no such thread.
  void abandon() noexcept { thread_ = nullptr; }

  // The caller of these two must hold a lock that `look` takes.

  /// Whether the thread is awake and has called `look` recently. If the thread sleeps, wakes it and returns
  /// false.
  [[nodiscard]] bool is_alert() noexcept;
  /// Called by `look`, after which the thread sleeps.
  void sleep() noexcept {
    State awake = State::awake;
    state_.compare_exchange_strong(awake, State::asleep);
  }

 private:
  using Clock = std::chrono::steady_clock;
  enum class State : int { awake, asleep, ending };

  void run(const std::function<void()>& look);

  std::thread* thread_ = nullptr;
  std::atomic<State> state_{State::asleep};
  std::atomic<Clock::time_point> last_look_{};
};

/// Tells the processor that this thread is spinning.
inline void relax_processor() noexcept {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace cudag::detail
