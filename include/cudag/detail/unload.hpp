#pragma once

#include <cudag/detail/api.hpp>

namespace cudag::detail {

/// Lets go of everything that refers to the shared object around `address`, which is being unloaded.
/// It is weak, so that including a header does not by itself need the library.
[[gnu::weak]] CUDAG_API void forget_shared_object(const void* address) noexcept;

/// Each shared object has its own copy, which the loader calls once for each of its source files. The
/// priority puts that after the destructors of its statics, which may hold handles.
[[gnu::destructor(101), gnu::visibility("hidden")]] inline void on_unload() noexcept {
  static bool done = false;
  if (!done && forget_shared_object != nullptr) forget_shared_object(&done);
  done = true;
}

}  // namespace cudag::detail
