#pragma once

#include <cudag/buffer.hpp>
#include <cudag/detail/runtime.hpp>

namespace cudag {

namespace detail {
CUDAG_API Slice find_device_variable(const volatile void* symbol, std::size_t bytes, Device device,
                                     VariableCalls calls, ErrorCalls errors);
}

/// A `__device__` or `__constant__` variable or array, as a buffer of all its elements on `device`.
/// Throws `Errc::bad_argument` for anything else, such as one element of an array.
template <class Variable>
[[nodiscard]] auto device_variable(Variable& variable, Device device = Device::current()) {
  using Value = std::remove_cv_t<std::remove_all_extents_t<Variable>>;
  return Buffer<Value>{detail::find_device_variable(std::addressof(variable), sizeof variable, device,
                                                    detail::variable_calls(), detail::error_calls())};
}

}  // namespace cudag
