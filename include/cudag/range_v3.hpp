#pragma once

// Makes cudag's live ranges views for range-v3, so that a pipeline takes one that is a temporary. This is the
// only public header that needs range-v3. Include it before the first such pipeline of a file.

#include <cudag/accessed_by.hpp>
#include <cudag/adjacency_set.hpp>
#include <cudag/graph_range.hpp>
#include <range/v3/range/concepts.hpp>

template <>
inline constexpr bool ranges::enable_view<cudag::AccessedBy> = true;
template <>
inline constexpr bool ranges::enable_view<cudag::AdjacencySet> = true;
template <class Member>
inline constexpr bool ranges::enable_view<cudag::GraphRange<Member>> = true;
