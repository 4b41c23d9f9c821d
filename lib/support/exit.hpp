#pragma once

#include <pthread.h>

#include <atomic>
#include <boost/core/noncopyable.hpp>

namespace cudag::detail {

/// Arranges that when the process exits, queued user code is paused and the release thread ends, before
/// whatever registered its own clean-up earlier.
void stop_at_exit();

/// What later folders have to do when the process or a shared object goes.
enum class Teardown : unsigned char {
  end_release_thread,  ///< At exit, once queued user code is paused.
  free_spare_memory,   ///< After that, since the release thread adds to it. Not in the child of a fork.
  release_retired,     ///< Before a shared object is unloaded.
};
void on_teardown(Teardown step, void (*action)() noexcept) noexcept;

/// Whether queued user code is paused, since statics are being destroyed and nobody has asked for it.
[[nodiscard]] bool exiting() noexcept;

/// Blocks a thread that runs queued work for as long as `exiting()`.
void pause_while_exiting() noexcept;

/// Ends the pause, for a caller that queues work or asks after it. On the exiting thread that lasts until the
/// running destructor or handler returns.
void resume_queued_work() noexcept;

/// Held by a caller that waits for queued work. Exit pauses nothing meanwhile, as it may wait for that
/// caller.
class AwaitedWork : boost::noncopyable {
 public:
  AwaitedWork() noexcept;
  ~AwaitedWork();
};

/// Marks this thread as one that runs queued work. What it waits for is not thereby asked for.
void become_queue_thread() noexcept;
[[nodiscard]] bool on_queue_thread() noexcept;

/// Held around a call of user code from a queue, so that exit does not destroy statics under it.
class UserCall : boost::noncopyable {
 public:
  /// Waits while `exiting()`. A thread of the driver's waits only briefly, since freeing memory and the
  /// driver's own shutdown wait for that thread. It then throws `Errc::unsupported`.
  UserCall();
  ~UserCall();
};

/// Whether this thread holds a `UserCall`.
[[nodiscard]] bool in_user_call() noexcept;

/// Rises in the child at each `fork`. A thread that was started at a lower count is not in this process.
inline unsigned fork_count() noexcept {
  static std::atomic<unsigned> count{0};
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count.load(std::memory_order_relaxed);
}

}  // namespace cudag::detail
