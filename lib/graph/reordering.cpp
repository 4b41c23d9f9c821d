// How `Order` updates its ranks when an edge is added.

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "graph/algorithms.hpp"
#include "graph/topology.hpp"

namespace cudag::detail {
namespace {

// Ranks lie from 0 up to this. The first rank is in the middle, since a list grows at both ends.
constexpr std::int64_t rank_limit = std::int64_t{1} << 62U;
constexpr std::int64_t gap_at_ends = std::int64_t{1} << 30U;

using VisitedSlots = boost::container::small_vector<std::uint32_t, 16>;

}  // namespace

/// Searches from one end of a new edge towards the other, visiting the slot with the nearest rank first.
class Order::Search {
 public:
  Search(Order& order, const Topology& topology, Along along, std::uint32_t start, std::uint32_t goal)
      : order_{order},
        topology_{topology},
        forward_{along == Along::successors},
        mark_{++order.searches_},
        limit_{distance(goal)} {
    reach(start);
  }

  [[nodiscard]] bool exhausted() const noexcept { return waiting_.empty(); }
  [[nodiscard]] std::uint32_t next() const noexcept { return waiting_.front().second; }

  /// What the search will have cost once `next` is visited.
  [[nodiscard]] std::uint64_t cost_with_next() const noexcept { return cost_ + 1 + edges_of(next()).size; }

  /// Visits `next`. Returns false if the search meets `other`, which means that the edge closes a cycle.
  [[nodiscard]] bool visit_next(const Search& other) {
    cost_ = cost_with_next();
    visited.push_back(next());
    std::ranges::pop_heap(waiting_, std::greater{});
    waiting_.pop_back();
    bool met = false;
    const auto follow = [&](const EdgeRecord& edge) {
      const std::uint32_t slot = forward_ ? edge.to : edge.from;
      __builtin_prefetch(&edges_of(slot));
      const std::uint64_t mark = order_.entries_[slot].search;
      met = met || mark == other.mark_;
      if (mark != mark_ && distance(slot) < limit_) reach(slot);
    };
    forward_ ? topology_.for_each_out(visited.back(), follow) : topology_.for_each_in(visited.back(), follow);
    // In a large graph each visit misses the cache, so prefetch while the other search takes its turn.
    if (!exhausted() && edges_of(next()).size > 0) __builtin_prefetch(&topology_.edge(edges_of(next()).head));
    return !met;
  }

  VisitedSlots visited;

 private:
  [[nodiscard]] std::int64_t distance(std::uint32_t slot) const noexcept {
    return forward_ ? order_.entries_[slot].rank : -order_.entries_[slot].rank;
  }

  [[nodiscard]] const List& edges_of(std::uint32_t slot) const noexcept {
    return forward_ ? topology_.out(slot) : topology_.in(slot);
  }

  void reach(std::uint32_t slot) {
    order_.entries_[slot].search = mark_;
    waiting_.emplace_back(distance(slot), slot);
    std::ranges::push_heap(waiting_, std::greater{});
  }

  Order& order_;
  const Topology& topology_;
  bool forward_;
  std::uint64_t mark_;
  std::int64_t limit_;
  std::uint64_t cost_ = 0;
  boost::container::small_vector<std::pair<std::int64_t, std::uint32_t>, 16> waiting_;
};

void Order::put_last(std::uint32_t slot) {
  if (form_ == Form::parts) return parts_.place(slot);
  if (slot == entries_.size()) {
    entries_.emplace_back();
  } else {
    unlink<&Entry::links>(list_, entries_, slot);
  }
  insert_after(list_.tail, {&slot, 1});
}

void Order::find_parts(const Topology& topology) {
  PartRanks parts;
  for (std::uint32_t slot = 0; slot < topology.slot_count(); ++slot) {
    parts.place(slot);
    // Each edge agrees with the ranks, so this only joins parts.
    topology.for_each_in(slot,
                         [&](const EdgeRecord& edge) { static_cast<void>(parts.admit(edge.from, slot)); });
  }
  parts_ = std::move(parts);
  form_ = Form::parts;
}

void Order::make_list(const Topology& topology) {
  std::vector<std::pair<std::int64_t, std::uint32_t>> ranked(topology.slot_count());
  Order listed;
  for (std::uint32_t slot = 0; slot < ranked.size(); ++slot) {
    ranked[slot] = {parts_.rank(slot), slot};
    listed.entries_.emplace_back();
  }
  if (!std::ranges::is_sorted(ranked)) std::ranges::sort(ranked);
  for (const auto& [rank, slot] : ranked) listed.insert_after(listed.list_.tail, {&slot, 1});
  listed.form_ = Form::list;
  *this = std::move(listed);
}

bool Order::adjust(const Topology& topology, std::uint32_t from, std::uint32_t to) {
  if (form_ == Form::slots) find_parts(topology);
  if (form_ == Form::parts) {
    if (parts_.admit(from, to)) return true;
    make_list(topology);
  }
  if (rank(from) < rank(to)) return true;
  Search ahead{*this, topology, Along::successors, to, from};
  Search behind{*this, topology, Along::predecessors, from, to};
  // A path from `to` to `from` would have to lead from the frontier of `ahead` to the frontier of `behind`.
  while (!ahead.exhausted() && !behind.exhausted() && rank(ahead.next()) < rank(behind.next())) {
    const bool apart = ahead.cost_with_next() < behind.cost_with_next() ? ahead.visit_next(behind)
                                                                        : behind.visit_next(ahead);
    if (!apart) return false;
  }

  // Move the visited slots to where the two searches passed each other: first those that lead to `from`, then
  // those that `to` leads to.
  std::uint32_t previous = ahead.visited.empty() ? entries_[to].links.previous : ahead.visited.back();
  if (!behind.exhausted() && (previous == none || rank(behind.next()) > rank(previous)))
    previous = behind.next();
  VisitedSlots& moved = behind.visited;
  std::ranges::reverse(moved);
  moved.insert(moved.end(), ahead.visited.begin(), ahead.visited.end());
  for (const std::uint32_t slot : moved) {
    if (slot == previous) previous = entries_[slot].links.previous;
    unlink<&Entry::links>(list_, entries_, slot);
  }
  insert_after(previous, {moved.data(), moved.size()});
  return true;
}

void Order::insert_after(std::uint32_t previous, std::span<const std::uint32_t> slots) noexcept {
  const std::uint32_t next = previous == none ? list_.head : entries_[previous].links.next;
  std::uint32_t last = previous;
  for (const std::uint32_t slot : slots)
    link_after<&Entry::links>(list_, entries_, std::exchange(last, slot), slot);

  const std::int64_t count = std::ssize(slots);
  const std::int64_t above = next == none ? rank_limit : entries_[next].rank;
  const std::int64_t below = previous != none ? entries_[previous].rank : next != none ? -1 : rank_limit / 2;
  std::int64_t gap = (above - below) / (count + 1);
  if (gap == 0) return make_room(slots.front(), last, count, previous == none ? above : below);
  if (previous == none || next == none) gap = std::min(gap, gap_at_ends);
  spread(slots.front(), count, previous == none && next != none ? above - (count + 1) * gap : below, gap);
}

/// Gives ranks to the `count` slots from `first` to `last`, by spreading out all slots that lie in the
/// smallest aligned range around the rank `near` that is sparse enough. Larger ranges must be sparser, so
/// that an insertion renumbers a logarithmic number of slots on average.
void Order::make_room(std::uint32_t first, std::uint32_t last, std::int64_t count,
                      std::int64_t near) noexcept {
  constexpr double growth = 1.45;  // With this factor, the full range holds over 2^32 slots.
  double capacity = 1;
  for (std::int64_t width = 2;; width *= 2) {
    capacity *= growth;
    const std::int64_t low = near - near % width;
    const auto inside = [&](std::uint32_t slot) {
      return slot != none && entries_[slot].rank >= low && entries_[slot].rank < low + width;
    };
    for (; inside(entries_[first].links.previous); ++count) first = entries_[first].links.previous;
    for (; inside(entries_[last].links.next); ++count) last = entries_[last].links.next;
    if (static_cast<double>(count) <= capacity) return spread(first, count, low - 1, width / count);
  }
}

void Order::spread(std::uint32_t first, std::int64_t count, std::int64_t below, std::int64_t gap) noexcept {
  for (std::int64_t i = 1; i <= count; ++i, first = entries_[first].links.next)
    entries_[first].rank = below + i * gap;
}

}  // namespace cudag::detail
