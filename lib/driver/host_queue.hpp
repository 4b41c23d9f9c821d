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

  /// Gives the time at which it passed. Throws `Errc::unsupported` if only the parent process can pass it.
  Clock::time_point wait() const;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::atomic<bool> passed_{false};
  unsigned forks_ = fork_count();
  Clock::time_point time_;
};

/// A thread that runs tasks in order: the host's stream. It finishes them before it goes.
/// In the child of a fork, one that was idle starts a thread of its own at its next use.
class HostQueue : boost::noncopyable {
 public:
  HostQueue();
  ~HostQueue();

  /// `task`, which may be empty, must not throw. The mark passes once it has run and is destroyed.
  /// Throws `Errc::unsupported` in the child of a fork that found the queue busy.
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
