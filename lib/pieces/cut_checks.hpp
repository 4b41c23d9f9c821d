#pragma once

#include "pieces/piece_changes.hpp"

namespace cudag::detail {

/// Returns whether the cuts may add order after these changes. Throws `Refusal` if they must add none and one
/// of them would, so that the graph is cut anew. Only the cuts beside a new first or last node of a piece are
/// examined.
Cuts check_cuts(const PieceSequence& sequence, const Graph& graph, const SequenceChanges& changes);

}  // namespace cudag::detail
