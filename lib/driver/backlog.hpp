#pragma once

#include <map>
#include <utility>

#include "support/retired.hpp"

namespace cudag::detail {

/// A first-in, first-out list of retired objects.
struct RetiredQueue {
  void push(Retired* item) noexcept {
    item->next = nullptr;
    (last == nullptr ? first : last->next) = item;
    last = item;
  }
  void splice(RetiredQueue later) noexcept {
    if (later.first == nullptr) return;
    (last == nullptr ? first : last->next) = later.first;
    last = later.last;
  }

  Retired* first = nullptr;
  Retired* last = nullptr;
};

/// Holds retired objects until their fences pass. `release_passed` polls only one unpassed fence in each
/// lane, however many objects wait behind it.
class Backlog {
 public:
  void add(RetiredQueue items) noexcept { unsorted_.splice(items); }
  [[nodiscard]] bool empty() const noexcept { return unsorted_.first == nullptr && held_.empty(); }
  [[nodiscard]] RetiredQueue take_all() noexcept;

  /// Destroys the items whose fences have passed, and gives their number.
  std::size_t release_passed() noexcept;

 private:
  using Place = std::pair<std::uint64_t, std::uint64_t>;  // A lane and a turn.

  [[nodiscard]] bool must_wait(const Fence& fence) const noexcept;
  void hold(Retired* item) noexcept;

  RetiredQueue unsorted_;  // Items that are new, have no lane, or could not be added to `held_`.
  std::map<Place, RetiredQueue> held_;
};

}  // namespace cudag::detail
