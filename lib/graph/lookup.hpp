#pragma once

#include <string_view>

#include "graph/graph.hpp"

// Finds nodes by name and copies by origin through a graph's indexes, and keeps those indexes up to date.

namespace cudag::detail {

/// The slot of the first node of that name, or `none`.
std::uint32_t find_named(const Graph& graph, std::string_view name);
std::vector<std::uint32_t> find_all_named(const Graph& graph, std::string_view name);

void rename(Graph& graph, std::uint32_t slot, std::string&& name) noexcept;

/// The first graph in `tree` that is a copy of graph `origin`, or null.
GraphPtr find_copy(const GraphPtr& tree, std::uint64_t origin);

/// Adds `body`, which has just been attached to its node, to the indexes of the enclosing graphs.
void index_body(const Graph& body) noexcept;

}  // namespace cudag::detail
