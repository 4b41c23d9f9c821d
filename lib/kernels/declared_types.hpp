#pragma once

#include <cudag/detail/signature.hpp>
#include <string_view>
#include <vector>

// What a kernel's mangled name tells of its parameters. The driver knows only their sizes.

namespace cudag::detail {

/// The parameter types in a demangled signature, as it spells them. An `extern "C"` name has none.
std::vector<std::string_view> declared_types(std::string_view signature);

/// Gives a `type` to each of `parameters` that `signature` declares as a number. They stay `untyped`, so a
/// value of any other kind still has only its size checked.
void note_number_types(std::string_view signature, std::span<Parameter> parameters);

/// The number type that `note_number_types` found, or `other`.
NumberType noted_number_type(const Parameter& parameter) noexcept;

}  // namespace cudag::detail
