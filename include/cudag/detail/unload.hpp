#pragma once

#include <cudag/detail/api.hpp>

namespace cudag::detail {

/// Releases everything that refers to the shared object that contains `address`, which is being unloaded. The
/// symbol is weak, so that including a header does not by itself require the library.
[[gnu::weak]] CUDAG_API void forget_shared_object(const void* address) noexcept;

/// Each shared object has its own copy of this function, which the loader calls once for each source file.
/// The priority makes the calls follow the destructors of the object's statics, which may hold handles.
[[gnu::destructor(101), gnu::visibility("hidden")]] inline void on_unload() noexcept {
  static bool done = false;
  if (!done && forget_shared_object != nullptr) forget_shared_object(&done);
  done = true;
}

}  // namespace cudag::detail
