#pragma once

#include <cudag/node.hpp>
#include <initializer_list>
#include <iterator>
#include <vector>

namespace cudag {

namespace detail {
template <class Range>
concept NodeRange = requires(Range& range) {
  { *std::begin(range) } -> std::convertible_to<Node>;
  std::end(range);
};
}  // namespace detail

/// A plain set of nodes in insertion order. Editing it edits no graph.
class CUDAG_API NodeSet {
 public:
  using value_type = Node;
  using iterator = std::vector<Node>::const_iterator;

  NodeSet() = default;
  NodeSet(std::initializer_list<Node> nodes) {
    for (const Node& node : nodes) insert(node);
  }
  template <class Range>
    requires(!std::is_same_v<std::remove_cvref_t<Range>, NodeSet> && detail::NodeRange<Range>)
  NodeSet(Range&& nodes) {
    for (auto&& node : nodes) insert(node);
  }

  [[nodiscard]] iterator begin() const noexcept { return nodes_.begin(); }
  [[nodiscard]] iterator end() const noexcept { return nodes_.end(); }
  [[nodiscard]] std::size_t size() const noexcept { return nodes_.size(); }
  [[nodiscard]] bool empty() const noexcept { return nodes_.empty(); }
  [[nodiscard]] bool contains(const Node& node) const noexcept;

  /// Each throws `Errc::bad_argument` if there is no such member.
  [[nodiscard]] Node operator[](std::size_t i) const;
  [[nodiscard]] Node front() const { return (*this)[0]; }
  [[nodiscard]] Node back() const { return (*this)[size() - 1]; }

  /// Each returns whether the set changed. Erasing takes time in proportion to the size.
  bool insert(const Node& node);
  bool erase(const Node& node);

 private:
  [[nodiscard]] std::size_t bucket_of(const Node& node) const noexcept;
  void index_all() noexcept;

  std::vector<Node> nodes_;
  std::vector<std::uint32_t> buckets_;
};

/// Set algebra. An `AdjacencySet` serves on either side, and the left side's members come first.
CUDAG_API NodeSet operator|(const NodeSet& a, const NodeSet& b);
CUDAG_API NodeSet operator&(const NodeSet& a, const NodeSet& b);
CUDAG_API NodeSet operator-(const NodeSet& a, const NodeSet& b);
CUDAG_API NodeSet operator^(const NodeSet& a, const NodeSet& b);

/// Sets compare by membership, whatever their order. `<=` means "is a subset of".
CUDAG_API bool operator==(const NodeSet& a, const NodeSet& b) noexcept;
CUDAG_API std::partial_ordering operator<=>(const NodeSet& a, const NodeSet& b) noexcept;

}  // namespace cudag
