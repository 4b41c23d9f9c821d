#pragma once

#include <cudag/detail/bind.hpp>

namespace cudag::detail {

NumberType number_type(const Parameter& parameter) noexcept;

/// Writes the number at `from` to `out` as a `to`. Returns false, having written nothing, if that is an
/// integer that cannot hold its whole part. One that only PTX declares may be signed or not.
[[nodiscard]] bool convert_number(NumberType type, const std::byte* from, const Parameter& to,
                                  std::byte* out) noexcept;

/// How messages name a parameter's type.
std::string spelled(const Parameter& parameter);

/// `number`, which is a `Param` or a pack, as a `to`. A value that does not fit throws at `update`.
ResourcePtr converted_number(ResourcePtr number, const Parameter& type, const Parameter& to);

}  // namespace cudag::detail
