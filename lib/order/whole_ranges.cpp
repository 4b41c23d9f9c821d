#include "order/whole_ranges.hpp"

#include <algorithm>
#include <bit>

#include "order/precedence.hpp"

namespace cudag::detail {
namespace {

/// The last uses of each distinct range of bytes. Nodes go by their rank.
class WholeRanges {
 public:
  explicit WholeRanges(std::uint32_t nodes) : buckets_(std::bit_ceil(std::size_t{2} * nodes + 2), none) {}

  /// Remembers `use`. Returns false unless it is sure that each earlier conflicting use `is_ordered`.
  template <class IsOrdered>
  bool add(const Use& use, const IsOrdered& is_ordered) {
    Range& range = find(use);
    if (range.writer != none && !is_ordered(range.writer)) return false;
    if (use.access != Access::write) {
      if (range.sharers != none && range.shared_as != use.access) return false;
      cells_.push_back({use.position, range.sharers});
      range.sharers = static_cast<std::uint32_t>(cells_.size() - 1);
      range.shared_as = use.access;
      return true;
    }
    for (; range.sharers != none; range.sharers = cells_[range.sharers].next) {
      if (!is_ordered(cells_[range.sharers].rank)) return false;
    }
    range.writer = use.position;
    return true;
  }

  [[nodiscard]] bool are_disjoint() && {
    const auto start = [](const Range& range) { return std::pair{range.space, range.begin}; };
    if (!std::ranges::is_sorted(ranges_, {}, start)) std::ranges::sort(ranges_, {}, start);
    return std::ranges::adjacent_find(ranges_, [](const Range& first, const Range& second) {
             return first.space == second.space && second.begin < first.end;
           }) == ranges_.end();
  }

 private:
  struct Range {
    std::uintptr_t space;
    std::uintptr_t begin;
    std::uintptr_t end;
    std::uint32_t next;  ///< In its bucket.
    std::uint32_t writer = none;
    std::uint32_t sharers = none;  ///< The list of reads, or of concurrent accesses, since the write.
    Access shared_as = Access::read;
  };
  struct Cell {
    std::uint32_t rank;
    std::uint32_t next;
  };

  std::uint32_t& bucket_of(std::uintptr_t space, std::uintptr_t begin, std::uintptr_t end) noexcept {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    return buckets_[(space + begin + end) * golden_ratio >> std::countl_zero(buckets_.size() - 1)];
  }

  Range& find(const Use& use) {
    const auto space = reinterpret_cast<std::uintptr_t>(use.symbol);
    for (std::uint32_t i = bucket_of(space, use.begin, use.end); i != none; i = ranges_[i].next) {
      if (ranges_[i].begin == use.begin && ranges_[i].end == use.end && ranges_[i].space == space)
        return ranges_[i];
    }
    if (ranges_.size() == buckets_.size()) {
      buckets_.assign(4 * buckets_.size(), none);
      for (std::uint32_t i = 0; i < ranges_.size(); ++i) enter(i);
    }
    ranges_.push_back({space, use.begin, use.end, none});
    enter(static_cast<std::uint32_t>(ranges_.size() - 1));
    return ranges_.back();
  }

  void enter(std::uint32_t index) noexcept {
    Range& range = ranges_[index];
    range.next = std::exchange(bucket_of(range.space, range.begin, range.end), index);
  }

  std::vector<std::uint32_t> buckets_;
  std::vector<Range> ranges_;
  std::vector<Cell> cells_;
};

}  // namespace

bool proves_by_whole_ranges(const Graph& graph, const NumberedGraph& numbered,
                            const std::vector<bool>& barriers, std::span<const Parity> passes) {
  const Dag& dag = numbered.dag;
  Precedence precedence{dag.size()};
  WholeRanges ranges{dag.size()};
  std::vector<Use> uses;
  std::uint32_t last_barrier = 0;
  for (std::uint32_t rank = 0; rank < dag.size(); ++rank, precedence.close()) {
    for (const Link link : dag.preds(dag.order[rank])) precedence.link(dag.rank[link.from], link.kind);
    if (barriers[rank]) {
      last_barrier = rank;
      continue;
    }
    uses.clear();
    append_uses(graph, numbered.slots[dag.order[rank]], rank, Purpose::hazards, uses, passes);
    const auto is_ordered = [&](std::uint32_t earlier) {
      return earlier < last_barrier || earlier == rank || precedence.precedes(earlier);
    };
    for (const Use& use : uses) {
      if (!ranges.add(use, is_ordered)) return false;
    }
  }
  return std::move(ranges).are_disjoint();
}

}  // namespace cudag::detail
