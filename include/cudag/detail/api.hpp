#pragma once

// A missing header is the one error that stops a compiler, so that hundreds do not follow.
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
// Debug mode changes the layout of containers, and a return type is no part of a symbol. So a program
// in that mode refers to this name, which only a library in that mode defines.
CUDAG_API void needs_a_library_built_with_GLIBCXX_DEBUG();
[[gnu::used]] inline constexpr auto* debug_mode_check = &needs_a_library_built_with_GLIBCXX_DEBUG;
}  // namespace cudag::detail
#endif
