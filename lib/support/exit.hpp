#pragma once

#include <pthread.h>

#include <atomic>
#include <boost/core/noncopyable.hpp>

namespace cudag::detail {

/// Registers an exit handler that pauses queued user code (such as host nodes) and ends the release thread.
/// The handler runs before all exit handlers and static destructors that were registered earlier.
void stop_at_exit();

/// The moments at which higher layers of the library clean up, at exit or when a shared object is unloaded.
enum class Teardown : unsigned char {
  end_release_thread,  ///< At exit, once queued user code is paused.
  free_spare_memory,   ///< After the release thread, which adds spare memory, has ended. Not after a fork.
  release_retired,     ///< Before a shared object is unloaded.
};
void on_teardown(Teardown stage, void (*action)() noexcept) noexcept;

/// Whether queued user code is paused: statics are being destroyed, and no caller is waiting for that code.
[[nodiscard]] bool exiting() noexcept;

/// Blocks a thread that runs queued work for as long as `exiting()`.
void pause_while_exiting() noexcept;

/// Resumes queued user code during exit, for a caller that queues work or queries its state. If the exiting
/// thread calls this, the pause begins again when the running destructor or exit handler returns.
void resume_queued_work() noexcept;

/// Marks a scope that waits for queued work. Meanwhile exit does not pause queued user code, because exit may
/// itself be waiting for the thread in this scope.
class AwaitedWork : boost::noncopyable {
 public:
  AwaitedWork() noexcept;
  ~AwaitedWork();
};

/// Marks this thread as one that runs queued work. A wait on such a thread does not end the pause at exit.
void become_queue_thread() noexcept;
[[nodiscard]] bool on_queue_thread() noexcept;

/// Marks a call of queued user code, so that exit does not destroy statics while that code runs.
class UserCall : boost::noncopyable {
 public:
  /// Waits while `exiting()`. One of the driver's threads waits only briefly, since freeing memory and the
  /// driver's own shutdown wait for that thread. The constructor then throws `Errc::unsupported`.
  UserCall();
  ~UserCall();
};

/// Whether this thread holds a `UserCall`.
[[nodiscard]] bool in_user_call() noexcept;

/// Counts the forks that led to this process. A thread that was started at a lower count is not
/// in this process.
inline unsigned fork_count() noexcept {
  static std::atomic<unsigned> count{0};
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count.load(std::memory_order_relaxed);
}

}  // namespace cudag::detail
