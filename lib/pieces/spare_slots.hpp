#pragma once

#include "pieces/piece.hpp"

namespace cudag::detail {

/// Says, for each position of a piece, whether its node may have been replaced or edited.
using Touched = std::vector<unsigned char>;

/// Gives each of `newcomers`, which are in topological order, a vacant position of `piece`, and marks what
/// that touches. In a chain of kernels, the others move up to the nearest spare exec node to make room.
/// Throws `Refusal` unless the piece's edges then order all of `nodes` just as the graph's do.
Likeness assign_positions(const Piece& piece, Subgraph& nodes, const Slots& newcomers, Touched& touched);

}  // namespace cudag::detail
