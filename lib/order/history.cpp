#include "order/history.hpp"

#include <algorithm>
#include <bit>

namespace cudag::detail {

History::History(std::uint32_t nodes, Ordered ordered, Answers answers)
    : ordered_{std::move(ordered)},
      answers_{answers},
      last_{segments_.try_emplace({UINTPTR_MAX, UINTPTR_MAX}).first} {
  constexpr std::uint32_t fewest_recent = 8;
  constexpr std::uint32_t most_recent = 8192;
  recent_.assign(std::bit_ceil(std::clamp(nodes, fewest_recent, most_recent)), last_);
}

History::Iterator& History::recent(Key key) noexcept {
  constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
  return recent_[(key.first + key.second) * golden_ratio >> std::countl_zero(recent_.size() - 1)];
}

/// The segment that begins at `key`, which is split off if need be.
History::Iterator History::split(Iterator not_before, Key key) {
  if (not_before->first == key) return recent(key) = not_before;
  const Segment whole = not_before == segments_.begin() ? Segment{} : std::prev(not_before)->second;
  return recent(key) = segments_.emplace_hint(not_before, key, whole);
}

/// Gives a segment's bytes to the one before it, and returns the one after.
History::Iterator History::merge_back(Iterator segment) noexcept {
  if (Iterator& known = recent(segment->first); known == segment) known = last_;
  return segments_.erase(segment);
}

void History::add(const Use& use) {
  const auto space = reinterpret_cast<std::uintptr_t>(use.symbol);
  const Key from{space, use.begin};
  const Key to{space, use.end};
  auto first = recent(from);
  if (first->first != from) first = split(segments_.lower_bound(from), from);
  auto end = first;
  while (end->first < to) ++end;
  end = split(end, to);

  const auto first_covered = static_cast<std::uint32_t>(covered_.size());
  if (answers_ == Answers::any) {
    entries_.push_back({use.begin, use.end, use.position, first_covered, none, use.writes});
  } else if (size() == 0 || entries_.back().position != use.position ||
             entries_.back().writes != use.writes) {
    entries_.push_back({0, UINTPTR_MAX, use.position, first_covered, none, use.writes});
  }
  use.writes ? write(first, end) : read(first, end);
}

void History::clear() noexcept {
  for (auto segment = segments_.begin(); segment != last_;) segment = merge_back(segment);
  entries_.clear();
  cells_.clear();
  covered_.clear();
}

std::uint32_t History::prepend(std::uint32_t entry, std::uint32_t list) {
  if (cells_.empty() || cells_.back().entry != entry || cells_.back().next != list)
    cells_.push_back({entry, list});
  return static_cast<std::uint32_t>(cells_.size() - 1);
}

/// Asks about one entry, and queues what it covers if it is not ordered.
bool History::ask(std::uint32_t entry) {
  Entry& earlier = entries_[entry];
  const Entry& later = entries_.back();
  if (earlier.asked_by == newest()) return earlier.ordered;
  earlier.asked_by = newest();
  earlier.ordered =
      earlier.position == later.position || ordered_({earlier.position, entry}, {later.position, newest()});
  if (!earlier.ordered) {
    pending_.insert(pending_.end(), covered_.begin() + earlier.first_covered,
                    covered_.begin() + entries_[entry + 1].first_covered);
  } else if (later.writes && answers_ == Answers::any) {
    covered_.push_back(entry);
  }
  return earlier.ordered;
}

/// Asks about an entry and, as far as it must, about those under it.
bool History::settle(std::uint32_t entry) {
  const bool ordered = ask(entry);
  const Entry& later = entries_.back();
  while (!pending_.empty()) {
    const std::uint32_t next = pending_.back();
    pending_.pop_back();
    const Entry& earlier = entries_[next];
    if ((earlier.writes || later.writes) && earlier.begin < later.end && later.begin < earlier.end) ask(next);
  }
  return ordered;
}

/// The entries of `list` that the newest, a write, does not cover.
std::uint32_t History::cover(std::uint32_t list) {
  std::uint32_t left = none;
  for (; list != none; list = cells_[list].next) {
    if (!settle(cells_[list].entry)) left = prepend(cells_[list].entry, left);
  }
  return left;
}

void History::read(Iterator segment, Iterator end) {
  const std::uint32_t position = entries_.back().position;
  for (; segment != end; ++segment) {
    auto& [writes, reads] = segment->second;
    for (auto cell = writes; cell != none; cell = cells_[cell].next) settle(cells_[cell].entry);
    // A second read of the same bytes by the same node adds nothing.
    const Entry* last = reads == none ? nullptr : &entries_[cells_[reads].entry];
    const Entry& use = entries_.back();
    if (last != nullptr && last->position == position && last->begin <= use.begin && use.end <= last->end) {
      continue;
    }
    reads = prepend(newest(), reads);
  }
}

void History::write(Iterator segment, Iterator end) {
  bool after_clean = false;
  while (segment != end) {
    const Segment left{cover(segment->second.writes), cover(segment->second.reads)};
    const bool clean = left.writes == none && left.reads == none;
    if (clean && after_clean) {
      segment = merge_back(segment);
    } else {
      (segment++)->second = {prepend(newest(), left.writes), left.reads};
    }
    after_clean = clean;
  }
}

}  // namespace cudag::detail
