#pragma once

#include <cudag/node_set.hpp>

namespace cudag {

/// The enabled nodes, those of bodies too, that may touch memory which `hazards` cannot see: host
/// nodes and tasks without a buffer, and nodes with an argument that is or may hold a raw pointer.
/// `order_by_data` orders them against all others, and a cut into pieces adds no order to them. A node that
/// has declared its buffers with `uses` is taken at its word.
[[nodiscard]] CUDAG_API NodeSet unknown_accesses(const GraphDef& graph);

}  // namespace cudag
