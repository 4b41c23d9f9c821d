#pragma once

#include "graph/graph.hpp"

namespace cudag::detail {

/// What becomes of a node that `may_hide_accesses`.
enum class UnknownAccesses : unsigned char {
  ordered,  ///< Against all other nodes.
  ignored,  ///< The caller has given it its edges.
};

/// Does the work of `GraphDef::order_by_data`.
void order_by_data(Graph& top, UnknownAccesses unknown);

}  // namespace cudag::detail
