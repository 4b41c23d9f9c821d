#pragma once

#include <cudag/node_set.hpp>

namespace cudag {

/// The enabled nodes, those of bodies too, that may touch memory which `hazards` and `order_by_data`
/// cannot see: host nodes, tasks without a buffer, and nodes with an argument that is or may hold a
/// raw pointer. A node that has declared its buffers with `uses` is taken at its word.
[[nodiscard]] CUDAG_API NodeSet unknown_accesses(const GraphDef& graph);

}  // namespace cudag
