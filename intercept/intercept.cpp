#include <cudag/detail/divert.hpp>

#include "packages.hpp"

extern "C" [[gnu::constructor(101)]] void cudag_start_intercept() noexcept {
  cudag::detail::announce_interception();
  cudag_diverts = true;
}
