#include "order/start_points.hpp"

#include <algorithm>
#include <bit>

#include "order/precedence.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

/// The distinct ranges of bytes that a graph uses.
class DistinctRanges {
 public:
  /// The start points that lie in one range, as indexes into the list of all start points sorted by address.
  struct Points {
    std::uint32_t first;
    std::uint32_t end;
  };

  explicit DistinctRanges(std::uint32_t nodes) : buckets_(std::bit_ceil(std::size_t{2} * nodes + 2), none) {
    ranges_.reserve(buckets_.size());
  }

  /// The number of the range of `use`.
  std::uint32_t find(const Use& use) {
    const auto space = reinterpret_cast<std::uintptr_t>(use.symbol);
    for (std::uint32_t i = bucket_of(space, use.begin, use.end); i != none; i = ranges_[i].next) {
      if (ranges_[i].begin == use.begin && ranges_[i].end == use.end && ranges_[i].space == space) return i;
    }
    if (ranges_.size() == buckets_.size()) {
      buckets_.assign(4 * buckets_.size(), none);
      for (std::uint32_t i = 0; i < ranges_.size(); ++i) enter(i);
    }
    const auto number = static_cast<std::uint32_t>(ranges_.size());
    ranges_.push_back({space, use.begin, use.end, none, number});
    enter(number);
    return number;
  }

  /// The points of each range, by its number. Each range's start is a point.
  [[nodiscard]] std::vector<Points> points() && {
    const auto start = [](const Range& range) { return std::pair{range.space, range.begin}; };
    if (!std::ranges::is_sorted(ranges_, {}, start)) std::ranges::sort(ranges_, {}, start);
    std::vector<Points> points(ranges_.size());
    auto first = ranges_.begin();
    for (auto range = ranges_.begin(); range != ranges_.end(); ++range) {
      if (start(*range) != start(*first)) first = range;
      const auto is_inside = [&](const Range& other) {
        return start(other) < std::pair{range->space, range->end};
      };
      // Most ranges hold few points, so the search looks nearby first.
      const auto near = range + std::min<std::ptrdiff_t>(8, ranges_.end() - range);
      auto end = std::find_if_not(range + 1, near, is_inside);
      if (end == near) end = std::partition_point(near, ranges_.end(), is_inside);
      points[range->number] = {static_cast<std::uint32_t>(first - ranges_.begin()),
                               static_cast<std::uint32_t>(end - ranges_.begin())};
    }
    return points;
  }

 private:
  struct Range {
    std::uintptr_t space;
    std::uintptr_t begin;
    std::uintptr_t end;
    std::uint32_t next;  ///< In its bucket.
    std::uint32_t number;
  };

  std::uint32_t& bucket_of(std::uintptr_t space, std::uintptr_t begin, std::uintptr_t end) noexcept {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    return buckets_[(space + begin + end) * golden_ratio >> std::countl_zero(buckets_.size() - 1)];
  }

  void enter(std::uint32_t index) noexcept {
    Range& range = ranges_[index];
    range.next = std::exchange(bucket_of(range.space, range.begin, range.end), index);
  }

  std::vector<std::uint32_t> buckets_;
  std::vector<Range> ranges_;
};

/// A node's use of a range of bytes. `range` is the number that `DistinctRanges::find` gave.
struct RangeUse {
  std::uint32_t rank;
  std::uint32_t range;
  Access access;
};

/// The last uses of each point. Nodes are identified by their rank.
class PointUses {
 public:
  PointUses(std::size_t points, std::size_t visits) : points_(points) { cells_.reserve(visits); }

  /// Remembers `use`. Returns false unless it is sure that each earlier conflicting use `is_ordered`.
  template <class IsOrdered>
  bool add(std::uint32_t at, const RangeUse& use, const IsOrdered& is_ordered) {
    Point& point = points_[at];
    if (point.writer != none && !is_ordered(point.writer)) return false;
    if (use.access != Access::write) {
      if (point.sharers != none && point.shared_as != use.access) return false;
      cells_.push_back({use.rank, point.sharers});
      point.sharers = static_cast<std::uint32_t>(cells_.size() - 1);
      point.shared_as = use.access;
      return true;
    }
    for (; point.sharers != none; point.sharers = cells_[point.sharers].next) {
      if (!is_ordered(cells_[point.sharers].rank)) return false;
    }
    point.writer = use.rank;
    return true;
  }

 private:
  struct Point {
    std::uint32_t writer = none;
    std::uint32_t sharers = none;  ///< The list of reads, or of concurrent accesses, since the write.
    Access shared_as = Access::read;
  };
  struct Cell {
    std::uint32_t rank;
    std::uint32_t next;
  };

  std::vector<Point> points_;
  std::vector<Cell> cells_;
};

}  // namespace

bool proves_by_start_points(const Graph& graph, const NumberedGraph& numbered,
                            const std::vector<bool>& barriers, std::span<const Parity> passes) {
  const Dag& dag = numbered.dag;
  DistinctRanges ranges{dag.size()};
  std::vector<RangeUse> all;
  all.reserve(std::size_t{4} * dag.size());
  std::vector<Use> uses;
  for (std::uint32_t rank = 0; rank < dag.size(); ++rank) {
    if (barriers[rank]) continue;
    uses.clear();
    append_uses(graph, numbered.slots[dag.order[rank]], rank, Purpose::hazards, uses, passes);
    for (const Use& use : uses) all.push_back({rank, ranges.find(use), use.access});
  }
  if (all.empty()) return true;

  const std::vector<DistinctRanges::Points> points = std::move(ranges).points();
  std::size_t visits = 0;
  for (const RangeUse& use : all) visits += points[use.range].end - points[use.range].first;
  if (visits > threshold::most_points_for_a_use * all.size()) return false;

  Precedence precedence{dag.size()};
  PointUses last_uses{points.size(), visits};
  std::uint32_t last_barrier = 0;
  auto use = all.begin();
  for (std::uint32_t rank = 0; use != all.end(); ++rank, precedence.close()) {
    for (const Link link : dag.preds(dag.order[rank])) precedence.link(dag.rank[link.from], link.kind);
    if (barriers[rank]) last_barrier = rank;
    const auto is_ordered = [&](std::uint32_t earlier) {
      return earlier < last_barrier || earlier == rank || precedence.precedes(earlier);
    };
    for (; use != all.end() && use->rank == rank; ++use) {
      for (std::uint32_t at = points[use->range].first; at < points[use->range].end; ++at) {
        if (!last_uses.add(at, *use, is_ordered)) return false;
      }
    }
  }
  return true;
}

}  // namespace cudag::detail
