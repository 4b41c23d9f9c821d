#pragma once

// Only a missing header stops a compiler at once, so include one to avoid hundreds of further errors.
#if __cplusplus < 202002L
#include "cudag needs C++20: compile with -std=c++20"
#endif

#include <cstddef>

#if defined(__GLIBCXX__) && !_GLIBCXX_USE_CXX11_ABI
#error "cudag passes std::string in libstdc++'s present ABI: compile without -D_GLIBCXX_USE_CXX11_ABI=0"
#endif

/// Marks a name that the shared library exports. Everything else in it is hidden.
#define CUDAG_API __attribute__((visibility("default")))

#ifdef _GLIBCXX_DEBUG
namespace cudag::detail {
// Debug mode changes the layout of containers, and the linker would miss that in a return type. A program in
// debug mode therefore refers to this function, which only a library built in that mode defines.
CUDAG_API void needs_a_library_built_with_GLIBCXX_DEBUG();
[[gnu::used]] inline constexpr auto* debug_mode_check = &needs_a_library_built_with_GLIBCXX_DEBUG;
}  // namespace cudag::detail
#endif
