#include "order/history.hpp"

namespace cudag::detail {

void History::add(const Use& use) {
  const auto [first, last] = segments_.segments_of(use);
  const auto first_covered = static_cast<std::uint32_t>(covered_.size());
  entries_.push_back({use.begin, use.end, use.position, first_covered, none, use.access});
  if (use.access == Access::write) {
    write(first, last);
  } else {
    share(first, last);
  }
}

void History::clear() noexcept {
  segments_.clear();
  entries_.clear();
  cells_.clear();
  covered_.clear();
}

std::uint32_t History::prepend(std::uint32_t entry, std::uint32_t list) {
  cells_.push_back({entry, list});
  return static_cast<std::uint32_t>(cells_.size() - 1);
}

/// Returns whether `entry` is ordered before the newest entry. If not, queues the entries that it covers.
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
  } else if (later.access == Access::write) {
    covered_.push_back(entry);
  }
  return earlier.ordered;
}

/// As `ask`, and then also asks about the covered entries that conflict with the newest entry.
bool History::settle(std::uint32_t entry) {
  const bool ordered = ask(entry);
  const Entry& later = entries_.back();
  while (!pending_.empty()) {
    const std::uint32_t next = pending_.back();
    pending_.pop_back();
    const Entry& earlier = entries_[next];
    if (conflict(earlier.access, later.access) && earlier.begin < later.end && later.begin < earlier.end)
      ask(next);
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

/// Adds the newest entry, which is a read or a concurrent access.
void History::share(Iterator segment, Iterator end) {
  const Entry& use = entries_.back();
  for (; segment != end; ++segment) {
    auto& [writes, reads, concurrent] = segment->second;
    for (const std::uint32_t list : {writes, use.access == Access::read ? concurrent : reads}) {
      for (auto cell = list; cell != none; cell = cells_[cell].next) settle(cells_[cell].entry);
    }
    // A second such use of the same bytes by the same node adds nothing.
    std::uint32_t& alike = use.access == Access::read ? reads : concurrent;
    const Entry* last = alike == none ? nullptr : &entries_[cells_[alike].entry];
    if (last != nullptr && last->position == use.position && last->begin <= use.begin &&
        use.end <= last->end) {
      continue;
    }
    alike = prepend(newest(), alike);
  }
}

void History::write(Iterator segment, Iterator end) {
  bool after_clean = false;
  while (segment != end) {
    const Segment left{cover(segment->second.writes), cover(segment->second.reads),
                       cover(segment->second.concurrent)};
    const bool clean = left.writes == none && left.reads == none && left.concurrent == none;
    if (clean && after_clean) {
      segment = segments_.merge_back(segment);
    } else {
      (segment++)->second = {prepend(newest(), left.writes), left.reads, left.concurrent};
    }
    after_clean = clean;
  }
}

}  // namespace cudag::detail
