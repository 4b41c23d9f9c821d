#pragma once

#include <bit>
#include <cstdint>

#include "support/fail.hpp"

// A library picks its kernels by the alignment of their pointers, so a captured kernel may rely on what it
// had.

namespace cudag::detail {

/// The widest load and store of a thread.
inline constexpr std::uint8_t widest_alignment = 16;

/// The largest power of two that divides an address or a size, up to `widest_alignment`.
inline std::uint8_t alignment_of(std::uintptr_t address) noexcept {
  return static_cast<std::uint8_t>(1U << static_cast<unsigned>(std::countr_zero(address | widest_alignment)));
}

/// `needed` is a power of two.
inline void check_alignment(std::uintptr_t address, unsigned needed) {
  if ((address & (needed - 1)) == 0) return;
  fail(Errc::bad_argument, "its kernel was captured with a pointer that is aligned to ", needed,
       " bytes, and may have been chosen for that, but the new one is aligned to ",
       unsigned{alignment_of(address)}, ": capture with the least aligned buffer, or use stream_task");
}

}  // namespace cudag::detail
