#include "support/exit.hpp"

#include <array>
#include <chrono>
#include <cstdlib>
#include <cudag/detail/unload.hpp>
#include <thread>

#include "support/fail.hpp"
#include "support/shared_object.hpp"

namespace cudag::detail {
namespace {

using ExitClock = std::chrono::steady_clock;

std::atomic<bool> exit_has_begun{false};
std::atomic<bool> is_paused{false};
std::atomic<ExitClock::time_point> paused_at;
std::atomic<int> user_calls{0};
std::atomic<int> waiting_callers{0};
constinit std::array<std::atomic<void (*)() noexcept>, 3> teardown_actions{};

thread_local bool is_exiting_thread = false;
thread_local bool is_queue_thread = false;
thread_local int own_user_calls = 0;

// Polling needs no lock, which a fork could leave held.
void sleep_briefly() noexcept { std::this_thread::sleep_for(std::chrono::milliseconds{1}); }

void tear_down(Teardown stage) noexcept {
  if (const auto action = teardown_actions[static_cast<std::size_t>(stage)].load()) action();
}

void stop() {
  is_exiting_thread = true;
  exit_has_begun = true;
  if (is_paused) return;
  paused_at = ExitClock::now();
  is_paused = true;
  // A callable may be waiting for something that will now never come, so the wait is bounded.
  const auto deadline = paused_at.load() + std::chrono::seconds{1};
  while (exiting() && user_calls > own_user_calls && ExitClock::now() < deadline) sleep_briefly();
  tear_down(Teardown::end_release_thread);
  if (fork_count() == 0) tear_down(Teardown::free_spare_memory);
  paused_at = ExitClock::now();
}

void forget_other_threads() {
  user_calls = own_user_calls;
  waiting_callers = 0;
}

}  // namespace

void stop_at_exit() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, forget_other_threads);
  static_cast<void>(std::atexit(stop));
}

void on_teardown(Teardown stage, void (*action)() noexcept) noexcept {
  teardown_actions[static_cast<std::size_t>(stage)] = action;
}

bool exiting() noexcept { return is_paused && waiting_callers == 0; }

void pause_while_exiting() noexcept {
  while (exiting()) sleep_briefly();
}

void resume_queued_work() noexcept {
  if (!is_paused || (is_queue_thread && !is_exiting_thread)) return;
  is_paused = false;
  // A handler that is registered during exit is the next to run.
  if (is_exiting_thread) stop_at_exit();
}

AwaitedWork::AwaitedWork() noexcept {
  if (!is_queue_thread) ++waiting_callers;
  resume_queued_work();
}

AwaitedWork::~AwaitedWork() {
  if (!is_queue_thread) --waiting_callers;
}

void become_queue_thread() noexcept { is_queue_thread = true; }

bool on_queue_thread() noexcept { return is_queue_thread; }

UserCall::UserCall() {
  constexpr std::chrono::milliseconds patience{200};
  for (++user_calls; exiting(); ++user_calls) {
    --user_calls;
    if (!is_queue_thread && ExitClock::now() > paused_at.load() + patience) {
      fail(Errc::unsupported,
           "a host node was skipped, since the process is exiting: sync before main returns");
    }
    sleep_briefly();
  }
  ++own_user_calls;
}

UserCall::~UserCall() {
  --own_user_calls;
  --user_calls;
}

bool in_user_call() noexcept { return own_user_calls > 0; }

void forget_shared_object(const void* address) noexcept {
  // The loader also runs destructors at exit, when it unmaps nothing.
  if (exit_has_begun) return;
  const SharedObject object = SharedObject::around(address);
  if (object.empty()) return;
  tear_down(Teardown::release_retired);
  forget_kernels(object);
  forget_holders(object);
}

}  // namespace cudag::detail
