#pragma once

#include <type_traits>

// range-v3 takes a temporary into a pipeline only if it is a view. Its own hook for saying so lies in
// `::ranges`, and declaring that namespace breaks `namespace ranges = std::ranges` and `using namespace std`.
// So these answer the question that it asks by default: whether the type derives from its `view_base`.
// The standard reserves this trait, so the macro leaves it alone.
#ifndef CUDAG_NO_RANGE_V3

namespace cudag {

class AccessedBy;
class AdjacencySet;
template <class Member>
class GraphRange;

namespace detail {
/// An empty class that is called `view_base`.
template <class Base>
concept ViewBase = std::is_same_v<struct Base::view_base, Base> && std::is_empty_v<Base>;
}  // namespace detail
}  // namespace cudag

template <cudag::detail::ViewBase Base>
struct std::is_base_of<Base, cudag::AccessedBy> : std::true_type {};
template <cudag::detail::ViewBase Base>
struct std::is_base_of<Base, cudag::AdjacencySet> : std::true_type {};
template <cudag::detail::ViewBase Base, class Member>
struct std::is_base_of<Base, cudag::GraphRange<Member>> : std::true_type {};

#endif
