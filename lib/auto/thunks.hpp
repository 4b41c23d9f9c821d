#pragma once

#include <cstddef>
#include <cudag/detail/call_site.hpp>
#include <string_view>

// A thunk takes the place of a function of any signature. It calls `cudag_enter_thunk`, the function, and
// then `cudag_leave_thunk`.

namespace cudag::detail {

#ifdef __x86_64__
inline constexpr bool has_thunks = true;
#else
inline constexpr bool has_thunks = false;
#endif

/// Returns the thunk for `target`, which is the same one at each call, or null if all are in use.
[[nodiscard]] void* thunk_for(void* target, std::string_view name);

[[nodiscard]] bool is_thunk(const void* address) noexcept;

/// What a thunk knows of a call.
struct ThunkFrame {
  void* first_arguments[6];  // NOLINT(modernize-avoid-c-arrays): the thunk fills it.
  void* result;              ///< Set for `cudag_leave_thunk`.
  CallSite* site;
  const void* caller;
};

/// A thunk does not know how many of its caller's bytes are arguments. This gives more than any function of
/// the toolkit takes, or else all up to the end of the stack.
[[nodiscard]] std::ptrdiff_t stack_bytes_to_copy(const ThunkFrame& frame) noexcept;

/// Makes the thunk jump to the function and skip `cudag_leave_thunk`. That is right for a call within another
/// call of CUDA's or of the engine's, and for `dlopen` and `dlsym`.
inline constexpr std::ptrdiff_t jump_to_target = -1;

extern "C" {
/// Returns `stack_bytes_to_copy` or `jump_to_target`.
std::ptrdiff_t cudag_enter_thunk(const ThunkFrame* frame) noexcept;
void cudag_leave_thunk(const ThunkFrame* frame) noexcept;
}

}  // namespace cudag::detail
