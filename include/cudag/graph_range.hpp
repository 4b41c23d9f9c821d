#pragma once

#include <cudag/detail/cursor.hpp>

namespace cudag {

/// A live view of a graph's nodes or edges, in creation order. The graph may be edited during a
/// loop over it: the loop visits, once, each original member that is still there.
template <class Member>
class GraphRange {
 public:
  using value_type = Member;
  using iterator = detail::CursorIterator<Member>;

  GraphRange() = default;
  explicit GraphRange(std::shared_ptr<detail::Graph> graph) noexcept : graph_{std::move(graph)} {}

  [[nodiscard]] iterator begin() const { return iterator{detail::Cursor{graph_, list}}; }
  [[nodiscard]] iterator end() const noexcept { return {}; }
  [[nodiscard]] std::size_t size() const noexcept { return graph_ ? detail::list_size(*graph_, list) : 0; }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }

  /// Throws `Errc::bad_argument` if there is none.
  [[nodiscard]] Member front() const { return *begin(); }

 private:
  static constexpr auto list =
      std::is_same_v<Member, Node> ? detail::Cursor::List::nodes : detail::Cursor::List::edges;

  std::shared_ptr<detail::Graph> graph_;
};

}  // namespace cudag

template <class Member>
inline constexpr bool std::ranges::enable_view<cudag::GraphRange<Member>> = true;
template <class Member>
inline constexpr bool std::ranges::enable_borrowed_range<cudag::GraphRange<Member>> = true;
