#pragma once

#include "pieces/piece_changes.hpp"

namespace cudag::detail {

/// What the cuts of an exec in pieces may do after these changes. Throws `Refusal` if they must add no order
/// and one would, so that the graph is cut anew. Only the cuts beside a new first or last node of a piece are
/// examined.
Cuts check_cuts(const PieceSequence& sequence, const Graph& graph, const ExecChanges& changes);

}  // namespace cudag::detail
