#include "driver/host_queue.hpp"

#include <deque>

#include "driver/release_thread.hpp"
#include "support/fail.hpp"
#include "support/internals.hpp"

namespace cudag::detail {
namespace {

thread_local const void* running_queue = nullptr;

[[noreturn]] void refuse_parents_work() {
  fail(Errc::unsupported,
       "the stream was busy when the process forked, and that work runs only in the parent: ",
       "sync before the fork, or make a new stream");
}

}  // namespace

HostMark::~HostMark() {
  // After a fork, destroying the condition variable would wait for the parent's threads, so overwrite it.
  if (forks_ != fork_count()) std::construct_at(&changed_);
}

void HostMark::pass() noexcept {
  const std::scoped_lock lock{mutex_};
  time_ = Clock::now();
  passed_ = true;
  changed_.notify_all();
}

bool HostMark::passed() const noexcept { return passed_; }

HostMark::Clock::time_point HostMark::wait() const {
  if (passed_) return time_;
  if (forks_ != fork_count()) {
    if (on_queue_thread()) return {};  // There is nothing in this process to be ordered after.
    refuse_parents_work();
  }
  const AwaitedWork awaited;
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [this] { return passed(); });
  return time_;
}

struct HostQueue::Shared {
  void run() {
    become_queue_thread();
    running_queue = this;
    std::unique_lock lock{mutex};
    for (;;) {
      changed.wait(lock, [this] { return closed || !tasks.empty(); });
      if (tasks.empty()) return;
      auto [task, mark] = std::move(tasks.front());
      tasks.pop_front();
      lock.unlock();
      if (task) task();
      task = nullptr;
      --unfinished;
      mark->pass();
      lock.lock();
    }
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::pair<std::function<void()>, std::shared_ptr<HostMark>>> tasks;
  std::atomic<std::size_t> unfinished{0};
  bool closed = false;
};

HostQueue::HostQueue() { start(); }

HostQueue::~HostQueue() {
  if (forks_ != fork_count()) {
    abandon();
    return;
  }
  {
    const std::scoped_lock lock{shared_->mutex};
    shared_->closed = true;
    shared_->changed.notify_one();
  }
  if (is_current() || releasing() || exiting()) {
    thread_.detach();
  } else {
    const AwaitedWork awaited;
    thread_.join();
  }
}

void HostQueue::start() {
  auto shared = std::make_shared<Shared>();
  thread_ = std::thread{[shared] { shared->run(); }};
  shared_ = std::move(shared);
}

// After a fork, the parent's thread can be neither joined nor detached, so its handle is overwritten. That
// thread's reference to `Shared` is never released.
void HostQueue::abandon() noexcept { std::construct_at(&thread_); }

void HostQueue::start_in_child() {
  static std::mutex starting;
  const std::scoped_lock lock{starting};
  if (forks_ == fork_count()) return;
  if (shared_->unfinished > 0) refuse_parents_work();
  abandon();
  start();
  forks_ = fork_count();
}

std::shared_ptr<HostMark> HostQueue::push(std::function<void()> task) {
  if (forks_ != fork_count()) start_in_child();
  auto mark = std::make_shared<HostMark>();
  const std::scoped_lock lock{shared_->mutex};
  mark->lane = reinterpret_cast<std::uintptr_t>(shared_.get());
  mark->turn = unique_number();
  shared_->tasks.emplace_back(std::move(task), mark);
  ++shared_->unfinished;
  shared_->changed.notify_one();
  return mark;
}

bool HostQueue::is_current() const noexcept {
  return forks_ == fork_count() && running_queue == shared_.get();
}

}  // namespace cudag::detail
