#pragma once

#include <boost/core/demangle.hpp>
#include <cudag/detail/op.hpp>
#include <cudag/launch_config.hpp>
#include <string>
#include <string_view>
#include <vector>

// The pieces of text that pictures, tables and traces share.

namespace cudag::detail {

/// `text` as valid UTF-8 in which a newline is the only control character. Other control characters become
/// their Unicode control pictures, and invalid bytes become U+FFFD.
std::string printable(std::string_view text);

/// The printable lines of `text`. Very long ones are broken, since Graphviz cannot lay them out.
std::vector<std::string> lines_of(std::string_view text);

std::size_t character_count(std::string_view utf8) noexcept;

/// "scale<float>" from "void scale<float>(float*, float)".
std::string_view plain_name(std::string_view signature) noexcept;

/// "~" and six digits that depend on all of `signature`.
std::string name_tag(std::string_view signature);

/// Returns `plain_name(signature)` if that is short. Otherwise returns the function's name, the most
/// informative words among its template arguments, and the `name_tag`, which keeps the result distinct.
std::string short_name(std::string_view signature);

/// Returns `signature` for use in a message, or its `short_name` if it is very long.
std::string brief_signature(std::string_view signature);

/// The short name of a kernel, or "lambda".
std::string short_kernel_name(const Op& kernel);

/// Such as "128" or "8x8".
std::string dim_text(Dim size);
std::string config_text(const LaunchConfig& config);

/// Such as "512 B" or "1.5 MiB".
std::string bytes_text(std::size_t bytes);

/// Formats `value` with a decimal point and this many decimals, whatever the locale.
std::string fixed(double value, int decimals);

inline std::string type_name(const std::type_info& type) { return boost::core::demangle(type.name()); }

/// Demangles a C++ symbol. A C name such as "f" is left alone, since it would demangle as a type.
inline std::string symbol_name(const char* symbol) {
  return std::string_view{symbol}.starts_with("_Z") ? boost::core::demangle(symbol) : symbol;
}

}  // namespace cudag::detail
