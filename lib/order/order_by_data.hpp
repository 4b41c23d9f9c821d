#pragma once

#include "graph/graph.hpp"

namespace cudag::detail {

/// How `order_by_data` treats a node for which `may_hide_accesses` is true.
enum class UnknownAccesses : unsigned char {
  ordered,  ///< The node is ordered against all other nodes.
  ignored,  ///< The caller has already added the node's edges.
};

/// Does the work of `GraphDef::order_by_data`.
void order_by_data(Graph& top, UnknownAccesses unknown);

}  // namespace cudag::detail
