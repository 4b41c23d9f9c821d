#pragma once

#include <cudag/error.hpp>
#include <string>
#include <string_view>
#include <type_traits>

namespace cudag::detail {

/// Joins strings and numbers.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string joined;
  const auto add = [&joined]<class Part>(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      joined += std::to_string(part);
    } else {
      joined += std::string_view{part};
    }
  };
  (add(parts), ...);
  return joined;
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Errc code, const Parts&... parts) {
  throw Error{code, text(parts...)};
}

/// Throws `error` again with a prefix, and with any exception that is nested in it.
[[noreturn]] void rethrow_about(const std::string& subject, const Error& error);

/// Runs `action`, and puts `subject()` before the message of any `Error` that it throws. This is how errors
/// from code that knows nothing of nodes come to name a node.
template <class Subject, class Action>
decltype(auto) blaming(const Subject& subject, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    rethrow_about(subject(), error);
  }
}

}  // namespace cudag::detail

// Public functions are defined in namespace `cudag`, and use these helpers without qualification.
namespace cudag {
using detail::blaming;
using detail::fail;
using detail::text;
}  // namespace cudag
