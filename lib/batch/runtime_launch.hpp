#pragma once

#include <cudag/detail/divert.hpp>
#include <cudag/detail/signature.hpp>
#include <span>

#include "driver/driver.hpp"

// What both a recorder and cudag-auto ask of a launch that a wrapper has taken from the CUDA runtime.

namespace cudag::detail {

/// Returns the driver's function for the launch's kernel, or null. The result is also null if a lookup could
/// overwrite an error that the program has not yet read with `cudaGetLastError`.
CUfunction function_of(const RuntimeLaunch& launch);

inline bool is_valid_grid(dim3 grid) noexcept {
  constexpr unsigned tallest_grid = 65535;
  // Subtracting one makes a size of zero the largest.
  return grid.x - 1 < INT32_MAX && grid.y - 1 < tallest_grid && grid.z - 1 < tallest_grid;
}

/// Writes the arguments to `out` as the device has them. Returns false if one is missing.
[[nodiscard]] bool pack_arguments(const RuntimeLaunch& launch, std::span<const Parameter> layout,
                                  std::byte* out) noexcept;

/// Whether `stream` is in the primary context of `device`, and gives its launches no attribute but its
/// priority.
[[nodiscard]] bool is_plain_stream(CUstream stream, int device);

}  // namespace cudag::detail
