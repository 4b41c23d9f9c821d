#pragma once

#include <cudag/detail/op.hpp>

namespace cudag::detail {

/// Whether an argument of a task, which takes no `Param`, is a library's handle or another pointer to memory
/// that the host can read. The task's work may then depend on state that its arguments do not show.
bool may_hide_state(const Op& task);

}  // namespace cudag::detail
