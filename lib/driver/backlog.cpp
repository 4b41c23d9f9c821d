#include "driver/backlog.hpp"

namespace cudag::detail {

RetiredQueue Backlog::take_all() noexcept {
  RetiredQueue all;
  for (const auto& [place, items] : held_) all.splice(items);
  held_.clear();
  all.splice(std::exchange(unsorted_, {}));
  return all;
}

std::size_t Backlog::release_passed() noexcept {
  RetiredQueue due;
  for (auto entry = held_.begin(); entry != held_.end();) {
    // The items of one turn have one fence.
    if (entry->second.first->fence->passed()) {
      due.splice(entry->second);
      entry = held_.erase(entry);
    } else {
      entry = held_.upper_bound({entry->first.first, UINT64_MAX});
    }
  }
  // A poll takes as long as a small update, so polling for each item could fall behind a loop of updates.
  const Fence* passed = nullptr;
  for (Retired* next = std::exchange(unsorted_, {}).first; next != nullptr;) {
    Retired* item = std::exchange(next, next->next);
    if (const Fence* fence = item->fence.get(); fence != nullptr && fence != passed) {
      if (must_wait(*fence)) {
        hold(item);
        continue;
      }
      passed = fence;
    }
    due.push(item);
  }
  // Destroy the items last, since a user's destructor may fork, and the child starts with a new backlog.
  std::size_t released = 0;
  for (; due.first != nullptr; ++released) delete std::exchange(due.first, due.first->next);
  return released;
}

bool Backlog::must_wait(const Fence& fence) const noexcept {
  const auto first = held_.lower_bound({fence.lane, 0});
  return (first != held_.end() && first->first <= Place{fence.lane, fence.turn}) || !fence.passed();
}

void Backlog::hold(Retired* item) noexcept {
  if (item->fence->lane == 0) return unsorted_.push(item);
  try {
    held_[{item->fence->lane, item->fence->turn}].push(item);
  } catch (const std::bad_alloc&) {
    unsorted_.push(item);
  }
}

}  // namespace cudag::detail
