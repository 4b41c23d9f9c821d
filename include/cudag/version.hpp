#pragma once

#include <compare>
#include <cudag/detail/api.hpp>

#define CUDAG_VERSION_MAJOR 0
#define CUDAG_VERSION_MINOR 3
#define CUDAG_VERSION_PATCH 0

/// The release of these headers as one number, for `#if`: 1.2.3 is 10203.
#define CUDAG_VERSION (CUDAG_VERSION_MAJOR * 10000 + CUDAG_VERSION_MINOR * 100 + CUDAG_VERSION_PATCH)

namespace cudag {

/// A release of cudag. A later one compares greater.
struct Version {
  int major = 0;
  int minor = 0;
  int patch = 0;

  friend auto operator<=>(const Version&, const Version&) = default;
};

/// The release of the library that the program runs with. `CUDAG_VERSION` is that of the headers.
[[nodiscard]] CUDAG_API Version version() noexcept;

}  // namespace cudag
