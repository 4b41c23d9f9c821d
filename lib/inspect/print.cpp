#include <cudag/print.hpp>
#include <ostream>

#include "graph/live_node.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag {
namespace {

std::string label(const Node& node) {
  if (node.valid()) return LiveNode{node}.label();
  return Internals::graph(node) ? text("destroyed node #", Internals::id(node).slot) : "no node";
}

std::string counted(std::size_t count, const char* noun) {
  return text(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace

// Each operator writes one string, so a stream's width applies to the whole text and its number
// format is unused.

std::ostream& operator<<(std::ostream& out, const Node& node) { return out << label(node); }

std::ostream& operator<<(std::ostream& out, const Edge& edge) {
  return out << text(label(edge.from), " -> ", label(edge.to),
                     edge.kind == EdgeKind::full ? "" : text(" (", to_string(edge.kind), ")"));
}

std::ostream& operator<<(std::ostream& out, NodeKind kind) { return out << to_string(kind); }
std::ostream& operator<<(std::ostream& out, EdgeKind kind) { return out << to_string(kind); }
std::ostream& operator<<(std::ostream& out, Route route) { return out << to_string(route); }
std::ostream& operator<<(std::ostream& out, Errc code) { return out << to_string(code); }
std::ostream& operator<<(std::ostream& out, Location location) { return out << to_string(location); }
std::ostream& operator<<(std::ostream& out, Dim size) { return out << detail::dim_text(size); }
std::ostream& operator<<(std::ostream& out, const LaunchConfig& config) {
  return out << detail::config_text(config);
}
std::ostream& operator<<(std::ostream& out, const Hazard& hazard) { return out << hazard.message; }
std::ostream& operator<<(std::ostream& out, const Difference& difference) {
  return out << difference.message;
}

std::ostream& operator<<(std::ostream& out, const UpdateReport& report) {
  return out << text(to_string(report.route), ": ", counted(report.nodes_changed, "node"), " changed, ",
                     counted(report.driver_calls, "driver call"),
                     report.reason.empty() ? "" : text(" (", report.reason, ")"));
}

std::ostream& operator<<(std::ostream& out, const CacheStats& stats) {
  return out << text("hits ", stats.hits, ", misses ", stats.misses, ", size ", stats.size);
}

std::ostream& operator<<(std::ostream& out, const Error& error) {
  return out << text(to_string(error.code()), ": ", error.what());
}

std::ostream& detail::print_nodes(std::ostream& out, const NodeSet& nodes) {
  std::string members;
  for (const Node& node : nodes) members += text(members.empty() ? "" : ", ", label(node));
  return out << text("{", members, "}");
}

}  // namespace cudag
