#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory_resource>

#include "inspect/uses.hpp"

namespace cudag::detail {

/// Who has touched each byte so far. A write covers the earlier uses that are ordered before it, so
/// a use that is ordered after the write never looks at those.
class History {
 public:
  struct Party {
    std::uint32_t position;
    std::uint32_t use;  ///< Counts the uses added since the last `clear`.
  };

  /// Says whether an earlier use is ordered before the new one.
  using Ordered = std::function<bool(Party earlier, Party later)>;

  explicit History(Ordered ordered) : ordered_{std::move(ordered)} {}

  /// Asks about every use by another node that conflicts with `use`, except those under a write
  /// that is ordered before it. Then remembers `use`.
  void add(const Use& use);

  /// Forgets everything.
  void clear() noexcept;

 private:
  struct Entry {
    std::uintptr_t begin;
    std::uintptr_t end;
    std::uint32_t position;
    std::uint32_t first_covered;  // In `covered_`, up to the next entry's.

    std::uint32_t asked_by = none;
    bool writes = false;
    bool ordered = false;  // The answer that `asked_by` got.
  };

  // Lists share their tails, so that splitting a segment copies nothing.
  struct Cell {
    std::uint32_t entry;
    std::uint32_t next;
  };

  /// The uncovered uses of the bytes from one key up to the next.
  struct Segment {
    std::uint32_t writes = none;
    std::uint32_t reads = none;
  };
  using Key = std::pair<std::uintptr_t, std::uintptr_t>;
  using Segments = std::pmr::map<Key, Segment>;

  [[nodiscard]] std::uint32_t newest() const noexcept {
    return static_cast<std::uint32_t>(entries_.size() - 1);
  }
  Segments::iterator split(Segments::iterator not_before, Key key);
  std::uint32_t prepend(std::uint32_t entry, std::uint32_t list);
  bool ask(std::uint32_t entry);
  bool settle(std::uint32_t entry);
  std::uint32_t cover(std::uint32_t list);
  void read(Segments::iterator segment, Segments::iterator end);
  void write(Segments::iterator segment, Segments::iterator end);

  Ordered ordered_;
  std::pmr::unsynchronized_pool_resource pool_;
  Segments segments_{&pool_};
  std::deque<Entry> entries_;
  std::vector<Cell> cells_;
  std::vector<std::uint32_t> covered_;
  std::vector<std::uint32_t> pending_;
};

}  // namespace cudag::detail
