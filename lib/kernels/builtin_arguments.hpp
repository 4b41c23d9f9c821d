#pragma once

#include <cstddef>
#include <cstdint>

// What the library's own kernels take. Both compilers read this file.

namespace cudag::detail {

/// The rows that a fill kernel covers, in bytes. The pattern follows as a second argument.
struct FillShape {
  std::byte* data;
  std::size_t width;
  std::size_t height;
  std::size_t depth;
  std::size_t row;
  std::size_t slice;
  std::uint32_t pattern_bytes;
  std::uint32_t unit;  ///< Bytes in each store: a power of two that divides all of the above.
  std::uint64_t unused;
};

/// One side of a copy kernel, in bytes.
struct CopySide {
  std::byte* data;
  std::size_t row;
  std::size_t slice;
};

struct CopyShape {
  CopySide to;
  CopySide from;
  std::size_t width;
  std::size_t height;
  std::size_t depth;
  std::size_t unit;  ///< Bytes in each move: 1, or 16 if that divides all of the above.
};

template <std::size_t Bytes>
struct alignas(16) Blob {
  std::byte bytes[Bytes];  // NOLINT(*-avoid-c-arrays): device code cannot call std::array.
};

inline constexpr std::size_t small_pattern = 64;
inline constexpr std::size_t large_pattern = 32000;  // Kernel arguments are limited to just under 32 KiB.
inline constexpr std::size_t largest_broadcast = 128;

/// A place in a device-updatable node's arguments.
struct PatchTarget {
  void* node;
  std::uint32_t offset;
  std::uint32_t bytes;
};

/// All the arguments of one such node. `data` counts from the first of these records.
struct NodePatch {
  void* node;
  std::uint32_t data;
  std::uint32_t bytes;
};

}  // namespace cudag::detail
