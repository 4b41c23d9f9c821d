#pragma once

#include <bit>
#include <cstdint>

#include "support/fail.hpp"

// Libraries choose kernels by the alignment of their pointer arguments, so a captured kernel may rely on the
// alignment that those pointers had during the capture.

namespace cudag::detail {

/// The size in bytes of a thread's widest load or store.
inline constexpr std::uint8_t widest_alignment = 16;

/// The largest power of two that divides an address or a size, up to `widest_alignment`.
inline std::uint8_t alignment_of(std::uintptr_t address) noexcept {
  return static_cast<std::uint8_t>(1U << static_cast<unsigned>(std::countr_zero(address | widest_alignment)));
}

/// Throws `Errc::bad_argument` unless `address` is a multiple of `needed`, which is a power of two.
inline void check_alignment(std::uintptr_t address, unsigned needed) {
  if ((address & (needed - 1)) == 0) return;
  fail(Errc::bad_argument, "its kernel was captured with a pointer that is aligned to ", needed,
       " bytes, and may have been chosen for that, but the new one is aligned to ",
       unsigned{alignment_of(address)}, ": capture with the least aligned buffer, or use stream_task");
}

}  // namespace cudag::detail
