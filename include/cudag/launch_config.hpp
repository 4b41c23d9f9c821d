#pragma once

#include <vector_types.h>

#include <concepts>
#include <cstddef>
#include <cudag/detail/api.hpp>

namespace cudag {

namespace detail {
[[noreturn]] CUDAG_API void refuse_dimension();
}

/// The size of a grid, block or cluster. It converts from integers of any type, and to and from
/// `dim3`. A size that is negative or needs more than 32 bits throws `Errc::bad_argument`.
struct Dim {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;

  constexpr Dim() noexcept = default;
  constexpr Dim(dim3 size) noexcept : x{size.x}, y{size.y}, z{size.z} {}
  template <std::integral Width, std::integral Height = unsigned, std::integral Depth = unsigned>
  constexpr Dim(Width width, Height height = 1, Depth depth = 1)
      : x{narrow(width)}, y{narrow(height)}, z{narrow(depth)} {}

  constexpr operator dim3() const noexcept { return {x, y, z}; }
  [[nodiscard]] constexpr std::size_t volume() const noexcept { return std::size_t{x} * y * z; }

  friend constexpr bool operator==(Dim, Dim) = default;

 private:
  template <class Number>
  static constexpr unsigned narrow(Number n) {
    if (static_cast<unsigned long long>(n) > ~0U) detail::refuse_dimension();
    return static_cast<unsigned>(n);
  }
};

/// How a kernel is launched. Each field is applied or refused, never ignored.
struct LaunchConfig {
  Dim grid = {};  ///< No size may be zero, except that `{0, 0, 0}` launches nothing.
  Dim block = {};
  std::size_t shared_bytes = 0;  ///< Dynamic shared memory. More than 48 KiB needs no opt-in.
  Dim cluster = {};              ///< Blocks in a cluster. One block means no cluster.
  bool cooperative = false;
  int priority = 0;  ///< As for streams: lower runs first, and 0 is the least urgent.
  /// Promises that the kernel calls `cudaGridDependencySynchronize` before it touches memory or returns, as
  /// CUDA's programmatic stream serialization does. The kernel then starts early wherever that is safe.
  bool programmatic = false;

  friend constexpr bool operator==(const LaunchConfig&, const LaunchConfig&) = default;
};

}  // namespace cudag
