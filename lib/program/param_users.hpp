#pragma once

#include "program/backend.hpp"

namespace cudag::detail {

/// Sorts the users of a `Param` so that those for which a new value costs least come first, and sets
/// `use.tidy`.
void sort_users(ParamUse& use, const Program& program, const Instance& instance);

/// Whether a symbolic binding of a kernel affects its grid.
bool gives_size(const Op& kernel, const Binding& binding) noexcept;

/// Returns false if `value` may be too small or misaligned for one of the sorted users of `use`.
bool suits_all_users(const ParamUse& use, const ParamValue& value) noexcept;

}  // namespace cudag::detail
