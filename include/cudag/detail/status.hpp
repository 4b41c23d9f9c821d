#pragma once

#include <cudag/detail/api.hpp>
#include <type_traits>
#include <typeinfo>

namespace cudag::detail {

/// Throws `Errc::capture` if `type` is the status of CUDA or of a library, and `value` reports a failure.
CUDAG_API void check_status(const std::type_info& type, long long value);

/// Calls captured code, and checks the status that it returns. A call that fails without invalidating the
/// capture leaves its work out of the graph, and only the status shows that.
template <class Call>
void call_checking_status(const Call& call) {
  using Result = std::remove_cvref_t<decltype(call())>;
  if constexpr (std::is_enum_v<Result>) {
    if (const auto value = static_cast<long long>(call()); value != 0) check_status(typeid(Result), value);
  } else {
    static_cast<void>(call());
  }
}

}  // namespace cudag::detail
