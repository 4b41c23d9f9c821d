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

  /// A random-access iterator. It refers to the set and to a position in the set's order.
  class iterator {  // NOLINT(readability-identifier-naming)
   public:
    using value_type = Node;
    using reference = const Node&;
    using pointer = const Node*;
    using difference_type = std::ptrdiff_t;
    using iterator_category = std::random_access_iterator_tag;

    iterator() = default;

    reference operator*() const noexcept { return set_->member(static_cast<std::size_t>(at_)); }
    pointer operator->() const noexcept { return &**this; }
    reference operator[](difference_type n) const noexcept { return *(*this + n); }

    iterator& operator+=(difference_type n) noexcept { return *this = *this + n; }
    iterator& operator-=(difference_type n) noexcept { return *this += -n; }
    iterator& operator++() noexcept { return *this += 1; }
    iterator& operator--() noexcept { return *this -= 1; }
    iterator operator++(int) noexcept { return {set_, at_++}; }
    iterator operator--(int) noexcept { return {set_, at_--}; }

    friend iterator operator+(iterator it, difference_type n) noexcept { return {it.set_, it.at_ + n}; }
    friend iterator operator+(difference_type n, iterator it) noexcept { return it + n; }
    friend iterator operator-(iterator it, difference_type n) noexcept { return it + -n; }
    friend difference_type operator-(iterator a, iterator b) noexcept { return a.at_ - b.at_; }
    friend bool operator==(iterator a, iterator b) noexcept { return a.at_ == b.at_; }
    friend std::strong_ordering operator<=>(iterator a, iterator b) noexcept { return a.at_ <=> b.at_; }

   private:
    friend NodeSet;
    iterator(const NodeSet* set, difference_type at) noexcept : set_{set}, at_{at} {}

    const NodeSet* set_ = nullptr;
    difference_type at_ = 0;
  };

  NodeSet() = default;
  NodeSet(std::initializer_list<Node> nodes) {
    for (const Node& node : nodes) insert(node);
  }
  template <class Range>
    requires(!std::is_same_v<std::remove_cvref_t<Range>, NodeSet> && detail::NodeRange<Range>)
  NodeSet(Range&& nodes) {
    for (auto&& node : nodes) insert(node);
  }

  [[nodiscard]] iterator begin() const noexcept { return {this, 0}; }
  [[nodiscard]] iterator end() const noexcept { return {this, static_cast<std::ptrdiff_t>(size())}; }
  [[nodiscard]] std::size_t size() const noexcept {
    return nodes_.size() - (gaps_.empty() ? 0 : gaps_.back());
  }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }
  [[nodiscard]] bool contains(const Node& node) const noexcept;

  /// Each throws `Errc::bad_argument` if there is no such member.
  [[nodiscard]] Node operator[](std::size_t i) const;
  [[nodiscard]] Node front() const { return (*this)[0]; }
  [[nodiscard]] Node back() const { return (*this)[size() - 1]; }

  /// Each returns whether the set changed. Erasing keeps the order of the other members. It takes amortized
  /// logarithmic time, and so may reading a member afterwards.
  bool insert(const Node& node);
  bool erase(const Node& node);

 private:
  [[nodiscard]] std::size_t bucket_of(const Node& node) const noexcept;
  [[nodiscard]] std::size_t slot_of(std::size_t position) const noexcept;
  [[nodiscard]] const Node& member(std::size_t position) const noexcept {
    return nodes_[gaps_.empty() ? position : slot_of(position)];
  }
  void make_room();
  void clear_bucket(std::size_t bucket) noexcept;

  std::vector<Node> nodes_;  // An erased member leaves a gap, until `make_room` closes it.
  std::vector<std::uint32_t> buckets_;
  // A Fenwick tree that counts the gaps, or empty if there are none. Its size is a power of two, so its last
  // element is the total.
  std::vector<std::uint32_t> gaps_;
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
