#pragma once

#include <cstddef>

namespace cudag::detail {

/// Starts to bring all of `object` into the processor's cache.
template <class Object>
[[gnu::always_inline]] inline void prefetch(const Object& object) noexcept {
  constexpr std::size_t line = 64;
#pragma GCC unroll 8
  for (std::size_t offset = 0; offset < sizeof(Object); offset += line)
    __builtin_prefetch(reinterpret_cast<const char*>(&object) + offset);
}

}  // namespace cudag::detail
