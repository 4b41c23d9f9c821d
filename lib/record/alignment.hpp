#pragma once

#include "record/call_graph.hpp"

namespace cudag::detail {

struct Alignment {
  std::vector<std::uint32_t> origins;  ///< As in `Splice`.
  std::vector<std::uint32_t>
      doubtful;  ///< The positions, rising, of the calls that may differ from their pair.
};

/// Pairs `calls` with those of `model`, if a few insertions and removals are enough.
/// Each pair can be patched. It takes time in proportion to the calls, and need not find the best pairs.
std::optional<Alignment> align(const CallGraph& model, std::span<const Work> calls);

}  // namespace cudag::detail
