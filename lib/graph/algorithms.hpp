#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace cudag::detail {

class Topology;

enum class Along : unsigned char { successors, predecessors };

/// The slots that `start` leads to, nearest first.
std::vector<std::uint32_t> reached_from(const Topology& topology, std::uint32_t start, Along along);

/// Whether there is a path of one edge or more.
bool leads_to(const Topology& topology, std::uint32_t from, std::uint32_t to);

/// The slots on a shortest path, both ends included. `from` must reach `to`.
std::vector<std::uint32_t> shortest_path(const Topology& topology, std::uint32_t from, std::uint32_t to);

/// Sorts the numbers below `count` so that the first of each edge comes before its second. The order depends
/// on the set of edges alone, and keeps the numbers ascending where the edges allow. Throws `Errc::cycle` if
/// there is no such order.
std::vector<std::uint32_t> sort_topologically(std::uint32_t count,
                                              std::vector<std::pair<std::uint32_t, std::uint32_t>> edges);

}  // namespace cudag::detail
