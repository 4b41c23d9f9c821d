#pragma once

#include "record/buffer_keep_alive.hpp"
#include "record/step_exec_cache.hpp"

namespace cudag::detail {

/// A copy of the last step that `keep_alive` saw submitted, which owns all that it uses.
GraphDef graph_of(std::span<const StepPart> step, const BufferKeepAlive& keep_alive);

}  // namespace cudag::detail
