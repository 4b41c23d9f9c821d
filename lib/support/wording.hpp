#pragma once

#include <boost/core/demangle.hpp>
#include <cudag/detail/op.hpp>
#include <cudag/launch_config.hpp>
#include <string>
#include <string_view>
#include <vector>

// The pieces of text that pictures, tables and traces share.

namespace cudag::detail {

/// `text` as valid UTF-8 in which a newline is the only control character. The others become their
/// pictures, and bytes that are no character become U+FFFD.
std::string printable(std::string_view text);

/// The printable lines of `text`. Very long ones are broken, since Graphviz cannot lay them out.
std::vector<std::string> lines_of(std::string_view text);

std::size_t character_count(std::string_view utf8) noexcept;

/// "scale<float>" from "void scale<float>(float*, float)".
std::string_view plain_name(std::string_view signature) noexcept;

/// "~" and six digits that depend on all of `signature`.
std::string name_tag(std::string_view signature);

/// The plain name. If that is long, the function's own name, the most telling words among its template
/// arguments, and the tag, so that it stays distinct.
std::string short_name(std::string_view signature);

/// For messages: all of `signature`, or its short name if it would drown them.
std::string brief_signature(std::string_view signature);

/// The short name of a kernel, or "lambda".
std::string short_kernel_name(const Op& kernel);

/// Such as "128" or "8x8".
std::string dim_text(Dim size);
std::string config_text(const LaunchConfig& config);

/// Such as "512 B" or "1.5 MiB".
std::string bytes_text(std::size_t bytes);

/// With a point and this many decimals, in any locale.
std::string fixed(double value, int decimals);

inline std::string type_name(const std::type_info& type) { return boost::core::demangle(type.name()); }

/// A plain C name such as "f" must not be read as the code of a type.
inline std::string symbol_name(const char* symbol) {
  return std::string_view{symbol}.starts_with("_Z") ? boost::core::demangle(symbol) : symbol;
}

}  // namespace cudag::detail
