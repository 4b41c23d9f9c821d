#include "runtime/host_queue.hpp"

#include <deque>

#include "runtime/exit.hpp"
#include "runtime/reaper.hpp"

namespace cudag::detail {

void HostMark::pass() noexcept {
  const std::scoped_lock lock{mutex_};
  passed_ = true;
  time_ = Clock::now();
  changed_.notify_all();
}

bool HostMark::passed() const noexcept {
  const std::scoped_lock lock{mutex_};
  return passed_;
}

HostMark::Clock::time_point HostMark::wait() const {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [this] { return passed_; });
  return time_;
}

struct HostQueue::Shared {
  void run() {
    std::unique_lock lock{mutex};
    for (;;) {
      changed.wait(lock, [this] { return closed || !tasks.empty(); });
      if (tasks.empty()) return;
      auto [task, mark] = std::move(tasks.front());
      tasks.pop_front();
      lock.unlock();
      if (task) task();
      task = nullptr;
      mark->pass();
      lock.lock();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::pair<std::function<void()>, std::shared_ptr<HostMark>>> tasks;
  bool closed = false;
};

HostQueue::HostQueue()
    : shared_{std::make_shared<Shared>()}, thread_{[shared = shared_] { shared->run(); }} {}

HostQueue::~HostQueue() {
  {
    const std::scoped_lock lock{shared_->mutex};
    shared_->closed = true;
    shared_->changed.notify_one();
  }
  is_current() || releasing() || exiting() ? thread_.detach() : thread_.join();
}

std::shared_ptr<HostMark> HostQueue::push(std::function<void()> task) {
  auto mark = std::make_shared<HostMark>();
  const std::scoped_lock lock{shared_->mutex};
  shared_->tasks.emplace_back(std::move(task), mark);
  shared_->changed.notify_one();
  return mark;
}

}  // namespace cudag::detail
