#pragma once

#include <boost/core/demangle.hpp>
#include <string>
#include <string_view>

namespace cudag::detail {

inline std::string type_name(const std::type_info& type) { return boost::core::demangle(type.name()); }

/// A plain C name such as "f" must not be read as the code of a type.
inline std::string symbol_name(const char* symbol) {
  return std::string_view{symbol}.starts_with("_Z") ? boost::core::demangle(symbol) : symbol;
}

}  // namespace cudag::detail
