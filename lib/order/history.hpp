#pragma once

#include <deque>
#include <functional>

#include "order/byte_map.hpp"

namespace cudag::detail {

/// Finds conflicting uses by remembering which nodes have touched each byte. A write covers the earlier uses
/// that are ordered before it, so a use that is ordered after the write never looks at those.
class History {
 public:
  struct UseRef {
    std::uint32_t position;
    std::uint32_t use;  ///< The index among the uses added since the last `clear`.
  };

  /// Says whether an earlier use is ordered before the new one.
  using Ordered = std::function<bool(UseRef earlier, UseRef later)>;

  /// `nodes` estimates how many nodes will add uses.
  History(std::uint32_t nodes, Ordered ordered) : ordered_{std::move(ordered)}, segments_{nodes} {}

  /// Calls `ordered` for every use by another node that conflicts with `use`, except those covered by a write
  /// that is ordered before `use`. Then remembers `use`.
  void add(const Use& use);

  /// The number of uses added since the last `clear`.
  [[nodiscard]] std::uint32_t size() const noexcept { return static_cast<std::uint32_t>(entries_.size()); }

  /// Forgets everything.
  void clear() noexcept;

 private:
  struct Entry {
    std::uintptr_t begin;
    std::uintptr_t end;
    std::uint32_t position;
    std::uint32_t first_covered;  // Where the entries that this one covers begin in `covered_`.

    std::uint32_t asked_by = none;
    Access access = Access::read;
    bool ordered = false;  // Whether this use is ordered before the entry `asked_by`.
  };

  // Lists share their tails, so that splitting a segment copies nothing.
  struct Cell {
    std::uint32_t entry;
    std::uint32_t next;
  };

  /// The uncovered uses of a segment's bytes.
  struct Segment {
    std::uint32_t writes = none;
    std::uint32_t reads = none;
    std::uint32_t concurrent = none;
  };
  using Iterator = ByteMap<Segment>::Iterator;

  [[nodiscard]] std::uint32_t newest() const noexcept { return size() - 1; }
  std::uint32_t prepend(std::uint32_t entry, std::uint32_t list);
  bool ask(std::uint32_t entry);
  bool settle(std::uint32_t entry);
  std::uint32_t cover(std::uint32_t list);
  void share(Iterator segment, Iterator end);
  void write(Iterator segment, Iterator end);

  Ordered ordered_;
  ByteMap<Segment> segments_;
  std::deque<Entry> entries_;
  std::vector<Cell> cells_;
  std::vector<std::uint32_t> covered_;
  std::vector<std::uint32_t> pending_;
};

}  // namespace cudag::detail
