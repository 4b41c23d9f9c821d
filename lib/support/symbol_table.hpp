#pragma once

#include <string>

namespace cudag::detail {

/// The mangled name of the function at `address`, exported or not. Empty if its file was stripped.
std::string function_symbol(const void* address);

}  // namespace cudag::detail
