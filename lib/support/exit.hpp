#pragma once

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
class AwaitedWork {
 public:
  AwaitedWork() noexcept;
  AwaitedWork(const AwaitedWork&) = delete;
  AwaitedWork& operator=(const AwaitedWork&) = delete;
  ~AwaitedWork();
};

/// Marks this thread as one that runs queued work. What it waits for is not thereby asked for.
void become_queue_thread() noexcept;
[[nodiscard]] bool on_queue_thread() noexcept;

/// Held around a call of user code from a queue, so that exit does not destroy statics under it.
class UserCall {
 public:
  /// Waits while `exiting()`. A thread of the driver's waits only briefly, since freeing memory and the
  /// driver's own shutdown wait for that thread. It then throws `Errc::unsupported`.
  UserCall();
  UserCall(const UserCall&) = delete;
  UserCall& operator=(const UserCall&) = delete;
  ~UserCall();
};

}  // namespace cudag::detail
