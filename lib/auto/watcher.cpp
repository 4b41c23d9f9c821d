#include "auto/watcher.hpp"

#include <csignal>
#include <memory>
#include <utility>

#include "support/thresholds.hpp"

namespace cudag::detail {

void Watcher::start(std::function<void()> look) {
  if (thread_ != nullptr) return;
  // The program's signals must go to its own threads, and a new thread inherits the mask.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const auto restore = [](const sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); };
  const std::unique_ptr<sigset_t, decltype(restore)> restorer{&before, restore};
  thread_ = new std::thread{[this, look = std::move(look)] { run(look); }};
}

void Watcher::stop() noexcept {
  const std::unique_ptr<std::thread> thread{std::exchange(thread_, nullptr)};
  if (!thread) return;
  state_ = State::ending;
  state_.notify_one();
  thread->join();
}

bool Watcher::is_alert() noexcept {
  if (State asleep = State::asleep; state_.load(std::memory_order_relaxed) == asleep) {
    if (state_.compare_exchange_strong(asleep, State::awake)) state_.notify_one();
    return false;
  }
  // A thread that has to wait for a processor would not send a batch in time.
  return Clock::now() - last_look_.load(std::memory_order_relaxed) <
         threshold::looks_per_batch * threshold::look_interval;
}

void Watcher::run(const std::function<void()>& look) {
  pthread_setname_np(pthread_self(), "cudag-auto");
  look();
  while (state_ != State::ending) {
    state_.wait(State::asleep);
    const Clock::time_point now = Clock::now();
    last_look_.store(now, std::memory_order_relaxed);
    while (Clock::now() - now < threshold::look_interval) relax_processor();
    look();
  }
}

}  // namespace cudag::detail
