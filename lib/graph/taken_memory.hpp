#pragma once

#include "graph/param_state.hpp"
#include "graph/symbols.hpp"

namespace cudag::detail {

/// Calls `visit` with the memory of each buffer that `op` has as an argument or operand, in packs too, and
/// with the current memory of each `Param` that is used in those places.
template <class Visit>
void for_each_taken_memory(const Op& op, const Visit& visit) {
  for_each_binding(op, [&](const Binding& binding) {
    if (binding.argument == Binding::no_argument) return;
    const Resource* source = binding.source.get();
    if (source->sort() == Resource::Sort::param)
      source = as<ParamState>(binding.source).value()->slice.memory.get();
    if (source != nullptr && source->sort() == Resource::Sort::memory)
      visit(static_cast<const Memory&>(*source));
  });
}

}  // namespace cudag::detail
