#pragma once

#include "plan/piece.hpp"

namespace cudag::detail {

/// Gives each of `newcomers`, which are in topological order, a vacant position of `piece`. In a chain of
/// kernels, the others move up to the nearest spare step to make room.
/// Throws `Refusal` unless the piece's edges then order all of `nodes` just as the graph's do.
void seat(const Piece& piece, Subgraph& nodes, const Slots& newcomers);

}  // namespace cudag::detail
