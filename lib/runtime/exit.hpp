#pragma once

namespace cudag::detail {

/// Arranges that when the process exits, user callables stop being called and the release thread
/// ends, before whatever registered its own clean-up earlier.
void stop_at_exit();

[[nodiscard]] bool exiting() noexcept;

/// Held around a call of user code from a queue, so that exit does not destroy statics under it.
class UserCall {
 public:
  UserCall() noexcept;
  UserCall(const UserCall&) = delete;
  UserCall& operator=(const UserCall&) = delete;
  ~UserCall();
};

}  // namespace cudag::detail
