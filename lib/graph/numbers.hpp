#pragma once

#include <cudag/detail/bind.hpp>

namespace cudag::detail {

NumberType number_type(const Parameter& parameter) noexcept;

/// Writes the number at `from` to `out` as a `to`. Returns false, and writes nothing, if `to` is an integer
/// type that cannot hold the number's integral part. An integer that only PTX declares takes both signed and
/// unsigned values.
[[nodiscard]] bool convert_number(NumberType type, const std::byte* from, const Parameter& to,
                                  std::byte* out) noexcept;

/// How messages name a parameter's type.
std::string spelled(const Parameter& parameter);

/// Returns a pack that converts `number`, which is a `Param` or a pack, to the type `to`. A value that does
/// not fit throws at `update`.
ResourcePtr converted_number(ResourcePtr number, const Parameter& type, const Parameter& to);

}  // namespace cudag::detail
