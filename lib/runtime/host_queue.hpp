#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "support/retired.hpp"

namespace cudag::detail {

/// A point in a host queue.
class HostMark final : public Fence {
 public:
  using Clock = std::chrono::steady_clock;

  void pass() noexcept;
  [[nodiscard]] bool passed() const noexcept override;

  /// Gives the time at which it passed.
  Clock::time_point wait() const;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  bool passed_ = false;
  Clock::time_point time_;
};

/// A thread that runs tasks in order: the host's stream. It finishes them before it goes.
class HostQueue {
 public:
  HostQueue();
  HostQueue(const HostQueue&) = delete;
  HostQueue& operator=(const HostQueue&) = delete;
  ~HostQueue();

  /// `task`, which may be empty, must not throw. The mark passes once it has run and is destroyed.
  std::shared_ptr<HostMark> push(std::function<void()> task = {});

  /// Whether the caller is one of the tasks.
  [[nodiscard]] bool is_current() const noexcept { return thread_.get_id() == std::this_thread::get_id(); }

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace cudag::detail
