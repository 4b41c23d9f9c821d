#pragma once

#include "plan/backend.hpp"

namespace cudag::detail {

/// Makes `use` tidy: sorts its users by how little work a new value is for them.
void sort_users(ParamUse& use, const Program& program, const Instance& instance);

/// Whether a symbolic binding of a kernel bears on its grid.
bool gives_size(const Op& kernel, const Binding& binding) noexcept;

}  // namespace cudag::detail
