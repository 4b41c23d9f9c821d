#pragma once

#include "plan/call_graph.hpp"

namespace cudag::detail {

/// The most calls that are inserted or removed to turn one step into another.
inline constexpr std::uint32_t most_spliced = 16;

/// Pairs `calls` with those of `model`, as `Splice::origins`, if a few insertions and removals are enough.
/// Each pair can be patched. It takes time in proportion to the calls, and need not find the best pairs.
std::optional<std::vector<std::uint32_t>> align(const CallGraph& model, std::span<const Work> calls);

}  // namespace cudag::detail
