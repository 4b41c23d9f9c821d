#pragma once

#include "program/backend.hpp"

namespace cudag::detail {

/// Makes `use` tidy: sorts its users by how little work a new value is for them.
void sort_users(ParamUse& use, const Program& program, const Instance& instance);

/// Whether a symbolic binding of a kernel bears on its grid.
bool gives_size(const Op& kernel, const Binding& binding) noexcept;

/// False if `value` may be too small or too little aligned for one of the sorted users of `use`.
bool suits_all_users(const ParamUse& use, const ParamValue& value) noexcept;

}  // namespace cudag::detail
