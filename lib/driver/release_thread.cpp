#include "driver/release_thread.hpp"

#include <pthread.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "driver/backlog.hpp"
#include "support/exit.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

thread_local bool is_releasing = false;
thread_local std::mutex* held_for_fork = nullptr;

/// Runs the release thread. The thread polls fences while retired objects exist, and for a while afterwards.
/// Retiring an object is therefore usually a push onto a list, with no lock, system call or driver callback.
class ReleaseThread {
 public:
  void start() {
    const std::scoped_lock lock{mutex_};
    if (thread_.joinable() || stopped_) return;
    thread_ = std::thread{[this] { run(); }};
    stop_at_exit();
  }

  void add(Retired* item) noexcept {
    ++count_;
    push(item);
    if (!asleep_) return;
    const std::scoped_lock lock{mutex_};
    asleep_ = false;
    wake_.notify_one();
  }

  void sweep() noexcept {
    if (is_releasing || count_.load(std::memory_order_acquire) == 0) return;
    const std::unique_lock sweeping = between_sweeps(Clock::now() + brief);
    if (!sweeping) return;
    take_arrivals(waiting_);
    release(waiting_);
    made_since_sweep_.store(0, std::memory_order_relaxed);
  }

  void keep_pace() noexcept {
    if (is_releasing ||
        made_since_sweep_.fetch_add(1, std::memory_order_relaxed) < threshold::most_ahead_of_releases)
      return;
    if (between_sweeps(Clock::now() + std::chrono::seconds{1}))
      made_since_sweep_.store(0, std::memory_order_relaxed);
  }

  void drain() noexcept {
    if (is_releasing || count_.load(std::memory_order_acquire) == 0) return;
    const Clock::time_point deadline = Clock::now() + std::chrono::seconds{5};
    // Other threads may go on retiring objects, so take only those that are here now. The second round takes
    // the objects that the destructors of the first round retired.
    for (int round = 0; round < 2; ++round) {
      Backlog taken;
      if (const std::unique_lock sweeping = between_sweeps(deadline)) {
        taken.add(waiting_.take_all());
        take_arrivals(taken);
      }
      for (release(taken); !taken.empty() && Clock::now() < deadline; release(taken)) {
        std::this_thread::sleep_for(std::chrono::microseconds{200});
      }
      for (Retired* item = taken.take_all().first; item != nullptr;) push(std::exchange(item, item->next));
    }
  }

  /// Keeps a fork from copying the locks that a destructor holds.
  void hold_for_fork() noexcept {
    if (!is_releasing) held_for_fork = between_sweeps(Clock::now() + brief).release();
  }

  /// Ends the thread. Objects that queued work may still use are left to the operating system.
  void stop() noexcept {
    {
      const std::scoped_lock lock{mutex_};
      stopped_ = true;
      wake_.notify_one();
    }
    if (thread_.joinable() && thread_.get_id() != std::this_thread::get_id()) thread_.join();
    sweep();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds brief{10};

  /// Locks out other sweeps. Returns an empty lock at `deadline`, since a user's destructor may be blocking
  /// the sweep of another thread, perhaps while it waits for this thread.
  std::unique_lock<std::mutex> between_sweeps(Clock::time_point deadline) noexcept {
    std::unique_lock sweeping{sweep_mutex_, std::try_to_lock};
    // Most sweeps end sooner than the shortest sleep does.
    constexpr std::chrono::microseconds nap{50};
    for (const Clock::time_point first_nap = Clock::now() + nap; !sweeping && Clock::now() < deadline;) {
      if (Clock::now() > first_nap) std::this_thread::sleep_for(nap);
      static_cast<void>(sweeping.try_lock());
    }
    return sweeping;
  }

  void push(Retired* item) noexcept {
    item->next = arrivals_.load(std::memory_order_relaxed);
    while (!arrivals_.compare_exchange_weak(item->next, item, std::memory_order_release,
                                            std::memory_order_relaxed)) {
    }
  }

  void take_arrivals(Backlog& into) noexcept {
    Retired* item = arrivals_.exchange(nullptr, std::memory_order_acquire);
    RetiredQueue oldest_first{.last = item};
    while (item != nullptr) {
      Retired* earlier = std::exchange(item->next, oldest_first.first);
      oldest_first.first = std::exchange(item, earlier);
    }
    into.add(oldest_first);
  }

  void release(Backlog& backlog) noexcept {
    is_releasing = true;
    count_.fetch_sub(backlog.release_passed(), std::memory_order_release);
    is_releasing = false;
  }

  void run() {
    std::unique_lock lock{mutex_};
    for (int idle_rounds = threshold::idle_rounds_before_sleep; !stopped_;) {
      idle_rounds = count_.load(std::memory_order_relaxed) == 0 ? idle_rounds + 1 : 0;
      if (idle_rounds > threshold::idle_rounds_before_sleep) {
        asleep_ = true;
        // A concurrent `add` either sees `asleep_` and wakes this thread, or has already raised `count_`.
        wake_.wait(lock, [this] { return count_ > 0 || !asleep_ || stopped_; });
        asleep_ = false;
        idle_rounds = 0;
      } else {
        wake_.wait_for(lock, std::chrono::milliseconds{1});
      }
      lock.unlock();
      sweep();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<Retired*> arrivals_{nullptr};  // The latest is first.
  std::atomic<bool> asleep_{false};
  bool stopped_ = false;
  std::thread thread_;
  std::atomic<std::size_t> count_{0};

  std::mutex sweep_mutex_;
  Backlog waiting_;
  std::atomic<unsigned> made_since_sweep_{0};  // Calls of `keep_pace`.
};

ReleaseThread& release_thread() {
  // Never destroyed, and made without allocating, since `retire` must not fail.
  alignas(ReleaseThread) static std::array<std::byte, sizeof(ReleaseThread)> storage;
  static auto& instance = *new (storage.data()) ReleaseThread;
  return instance;
}

void before_fork() { release_thread().hold_for_fork(); }

void after_fork_in_parent() {
  if (std::mutex* held = std::exchange(held_for_fork, nullptr)) held->unlock();
}

// The child has no release thread, and the parent releases the objects that were retired before the fork.
void after_fork_in_child() {
  held_for_fork = nullptr;
  std::construct_at(&release_thread());
}

// Registered at load time and not in `start_release_thread`, so that the thread cannot first start during
// exit.
[[gnu::constructor(101)]] void register_release_thread() noexcept {
  on_teardown(Teardown::end_release_thread, []() noexcept { release_thread().stop(); });
  on_teardown(Teardown::release_retired, release_all);
}

}  // namespace

void start_release_thread() {
  [[maybe_unused]] static const int registered =
      pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
  release_thread().start();
}

void retire(std::unique_ptr<Retired> garbage) noexcept { release_thread().add(garbage.release()); }

void release_passed() noexcept { release_thread().sweep(); }

void release_all() noexcept { release_thread().drain(); }

void keep_pace_with_releases() noexcept { release_thread().keep_pace(); }

bool releasing() noexcept { return is_releasing; }

}  // namespace cudag::detail
