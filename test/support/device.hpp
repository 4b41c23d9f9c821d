#pragma once

#include "support/test.hpp"

namespace cudag::test {

inline constexpr Device gpu{0};
inline constexpr std::size_t ints_in_a_block = std::size_t{16} << 10;  // 64 KiB: whole pages on any host.

inline bool at(std::optional<Location> found, Location expected) { return found == expected; }

}  // namespace cudag::test
