#pragma once

#include <cudag/adjacency_set.hpp>
#include <cudag/detail/id_list.hpp>

namespace cudag {

/// A piece of a graph with an entry and an exit: what `>>`, `|` and `capture` give.
class CUDAG_API Flow {
 public:
  /// An empty flow. `a >> Flow{} >> b` orders `a` before `b`.
  Flow() = default;
  Flow(const Node& node);

  /// The nodes or flows of a range, side by side.
  template <class Range>
    requires requires(Range& range) {
      { *std::begin(range) } -> std::convertible_to<const Node&>;
    } || requires(Range& range) {
      requires std::same_as<std::remove_cvref_t<decltype(*std::begin(range))>, Flow>;
    }
  Flow(Range&& parts) {
    for (auto&& part : parts) add_beside(part);
  }

  /// The nodes that start it, the nodes that end it, and all of them.
  [[nodiscard]] NodeSet heads() const;
  [[nodiscard]] NodeSet tails() const;
  [[nodiscard]] NodeSet nodes() const;
  [[nodiscard]] bool empty() const noexcept { return graph_ == nullptr; }

  /// `first >> second`.
  static Flow sequence(const Node& first, const Node& second) {
    // The result is usually dropped. Made here, most of it then costs nothing.
    order(first, second);
    return {first.graph_, first.id_, second.id_};
  }

  /// What `>>` and `|` do, in place.
  void add_after(const Flow& next);

  void add_beside(const Flow& other);

 private:
  friend struct detail::Internals;
  static void order(const Node& first, const Node& second);
  Flow(const std::shared_ptr<detail::Graph>& graph, detail::NodeId head, detail::NodeId tail) noexcept
      : graph_{graph}, heads_{head}, tails_{tail}, nodes_{head, tail} {}

  std::shared_ptr<detail::Graph> graph_;
  detail::IdList heads_;
  detail::IdList tails_;
  detail::IdList nodes_;
};

namespace detail {
template <class Part>
concept FlowLike = std::is_convertible_v<Part, Flow>;

template <class Part>
concept SetOfNodes = std::is_same_v<std::remove_cvref_t<Part>, NodeSet> ||
                     std::is_same_v<std::remove_cvref_t<Part>, AdjacencySet>;
}  // namespace detail

/// Adds an edge from each tail of `first` to each head of `second`. Throws as `AdjacencySet` does,
/// and has then added none.
template <detail::FlowLike Left, detail::FlowLike Right>
Flow operator>>(Left&& first, Right&& second) {
  if constexpr (std::is_base_of_v<Node, std::remove_cvref_t<Left>> &&
                std::is_base_of_v<Node, std::remove_cvref_t<Right>>) {
    return Flow::sequence(first, second);
  } else {
    Flow flow(std::forward<Left>(first));
    flow.add_after(second);
    return flow;
  }
}

/// Puts two parts side by side, and adds no edge. Between two sets, `|` is their union instead.
template <detail::FlowLike Left, detail::FlowLike Right>
  requires(!detail::SetOfNodes<Left> || !detail::SetOfNodes<Right>)
[[nodiscard]] Flow operator|(Left&& left, Right&& right) {
  Flow flow(std::forward<Left>(left));
  flow.add_beside(right);
  return flow;
}

}  // namespace cudag
