#pragma once

#include <map>
#include <utility>

#include "support/retired.hpp"

namespace cudag::detail {

/// A first-in, first-out list of retired things.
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

/// Retired things that wait for their fences. A pass asks one fence of each lane that is held up, however
/// much waits behind it.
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

  RetiredQueue unsorted_;  // New ones, and those that have no lane or found no memory.
  std::map<Place, RetiredQueue> held_;
};

}  // namespace cudag::detail
