#pragma once

#include <span>
#include <vector>

#include "capture/capture_summary.hpp"

// Edits of a captured graph that the recorder gives to the driver unread. The device must be current for
// each.

namespace cudag::detail {

/// A fill or a copy whose work one of cudag's kernels has taken over.
struct ReplacedTransfer {
  CUgraphNodeParams original;
  CUgraphNode kernel;
  CUgraphNode left;  ///< The driver's node, with harmless work, if the graph does not let nodes be removed.
};

/// Replaces the fills and copies that gain by it with kernels of this priority, and notes that in the
/// outline. The nodes of `summary` are then out of date.
std::vector<ReplacedTransfer> replace_transfers(CUgraph graph, CaptureSummary& summary, int device,
                                                int priority);

/// Gives the graph the fills and copies that it was captured with.
void restore_transfers(CUgraph graph, std::span<const ReplacedTransfer> replaced, int device);

/// Makes a copy of one row write to `target`, which is host memory.
void redirect_copy(CUgraphNode copy, std::byte* target, int device);

}  // namespace cudag::detail
