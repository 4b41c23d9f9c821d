#pragma once

#include <concepts>
#include <cstddef>
#include <cudag/detail/api.hpp>

namespace cudag::detail {

[[noreturn]] CUDAG_API void refuse_negative_count(long long count);

/// A number of elements, of any integer type. A negative one throws `Errc::bad_argument`.
struct Count {
  template <std::integral Number>
  Count(Number n) : value{static_cast<std::size_t>(n)} {
    if constexpr (std::signed_integral<Number>) {
      if (n < 0) refuse_negative_count(n);
    }
  }

  std::size_t value;
};

/// `count * size`. Throws `Errc::bad_argument` if it overflows.
CUDAG_API std::size_t byte_count(std::size_t count, std::size_t size);

/// Throws `Errc::bad_argument` unless `offset` and `count` lie within `size` elements.
CUDAG_API void check_slice(std::size_t offset, std::size_t count, std::size_t size);

}  // namespace cudag::detail
