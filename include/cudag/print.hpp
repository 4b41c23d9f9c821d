#pragma once

#include <cudag/diff.hpp>
#include <cudag/error.hpp>
#include <cudag/flow.hpp>
#include <cudag/hazard.hpp>
#include <cudag/launch_config.hpp>
#include <cudag/location.hpp>
#include <cudag/update.hpp>
#include <iosfwd>

// Text for people: logs, debuggers and failed tests. Nodes appear as error messages name them.

namespace cudag {

CUDAG_API std::ostream& operator<<(std::ostream& out, const Node& node);
CUDAG_API std::ostream& operator<<(std::ostream& out, const Edge& edge);
CUDAG_API std::ostream& operator<<(std::ostream& out, NodeKind kind);
CUDAG_API std::ostream& operator<<(std::ostream& out, EdgeKind kind);
CUDAG_API std::ostream& operator<<(std::ostream& out, Route route);
CUDAG_API std::ostream& operator<<(std::ostream& out, const UpdateReport& report);
CUDAG_API std::ostream& operator<<(std::ostream& out, const CacheStats& stats);
CUDAG_API std::ostream& operator<<(std::ostream& out, Errc code);
CUDAG_API std::ostream& operator<<(std::ostream& out, const Error& error);
CUDAG_API std::ostream& operator<<(std::ostream& out, const Hazard& hazard);
CUDAG_API std::ostream& operator<<(std::ostream& out, const Difference& difference);
CUDAG_API std::ostream& operator<<(std::ostream& out, Location location);
CUDAG_API std::ostream& operator<<(std::ostream& out, Dim size);
CUDAG_API std::ostream& operator<<(std::ostream& out, const LaunchConfig& config);

namespace detail {
CUDAG_API std::ostream& print_nodes(std::ostream& out, const NodeSet& nodes);
}

/// A `NodeSet` or an `AdjacencySet`. Other ranges, which would lose their repeats, do not convert.
template <detail::SetOfNodes Set>
std::ostream& operator<<(std::ostream& out, const Set& nodes) {
  return detail::print_nodes(out, nodes);
}

}  // namespace cudag
