#pragma once

namespace cudag::detail {

class Graph;

/// Throws `Errc::bad_argument`, naming a hazard, if `graph` has one.
void refuse_hazards(const Graph& graph);

}  // namespace cudag::detail
