#pragma once

#include <string>

namespace cudag::detail {

/// The mangled name of the function at `address`, exported or not. Empty if its file was stripped.
std::string function_symbol(const void* address);

/// How far `address` is from the start of its static variable. 0 if its file was stripped.
std::size_t offset_in_variable(const void* address);

}  // namespace cudag::detail
