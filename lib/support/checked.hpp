#pragma once

#include <cstdlib>
#include <string_view>

namespace cudag::detail {

/// Whether `options` or the environment ask for checked mode.
template <class Options>
bool is_checked(const Options& options) noexcept {
  const char* value = secure_getenv("CUDAG_CHECK");
  return options.checked || (value != nullptr && *value != '\0' && std::string_view{value} != "0");
}

}  // namespace cudag::detail
