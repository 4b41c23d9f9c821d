#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "support/exit.hpp"
#include "support/retired.hpp"

namespace cudag::detail {

/// A point in a host queue.
class HostMark final : public Fence {
 public:
  using Clock = std::chrono::steady_clock;

  ~HostMark() override;

  void pass() noexcept;
  [[nodiscard]] bool passed() const noexcept override;
  void wait_until_passed() const override { wait(); }

  /// Waits, and returns the time at which the mark passed. Throws `Errc::unsupported` if only the parent
  /// process can pass it.
  Clock::time_point wait() const;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::atomic<bool> passed_{false};
  unsigned forks_ = fork_count();
  Clock::time_point time_;
};

/// Implements a stream on the host, as a thread that runs tasks in order. The thread finishes all tasks
/// before it ends. In the child of a fork, a queue that was idle starts a new thread at its next use.
class HostQueue : boost::noncopyable {
 public:
  HostQueue();
  ~HostQueue();

  /// Queues `task`, which may be empty and must not throw. The returned mark passes once the task has run and
  /// been destroyed. Throws `Errc::unsupported` in the child of a fork that happened while the
  /// queue was busy.
  std::shared_ptr<HostMark> push(std::function<void()> task = {});

  /// Whether the caller is one of the tasks.
  [[nodiscard]] bool is_current() const noexcept;

 private:
  struct Shared;

  void start();
  void start_in_child();
  void abandon() noexcept;

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
  std::atomic<unsigned> forks_{fork_count()};
};

}  // namespace cudag::detail
