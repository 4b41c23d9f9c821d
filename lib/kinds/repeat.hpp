#pragma once

#include <cudag/detail/op.hpp>

namespace cudag::detail {

/// The fields of a repeat node. Its subject is its `PassSymbol`, and its count is argument 0.
struct RepeatFields {
  std::size_t count = 0;  ///< The number of passes, or a locator (the address to read it from).
  std::size_t unroll = 1;
};

}  // namespace cudag::detail
