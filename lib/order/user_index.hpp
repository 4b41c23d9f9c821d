#pragma once

#include <memory_resource>
#include <set>

#include "order/uses.hpp"

namespace cudag::detail {

/// Finds the nodes of one graph by the bytes that they touch.
class UserIndex {
 public:
  /// A use by the node in `slot`, or by one inside it.
  struct Entry {
    /// The bit width of the range's size, which bounds how far back a search for overlaps must look.
    std::uint32_t magnitude;
    std::uintptr_t space;
    std::uintptr_t begin;
    std::uintptr_t end;
    Access access;
    std::uint32_t slot;

    friend auto operator<=>(const Entry&, const Entry&) = default;
  };

  explicit UserIndex(const Graph& graph);

  /// Reads the uses of the node in `slot` again, and appends those that it did not have. A free slot has
  /// none.
  void refresh(const Graph& graph, std::uint32_t slot, std::vector<Entry>& gained);

  /// Drops the entries of `slot`, so that `refresh` finds all its uses gained.
  void forget(std::uint32_t slot) noexcept;

  /// Appends the entries that conflict with `entry`, whatever their slot.
  void append_conflicting(const Entry& entry, std::vector<Entry>& found) const;

 private:
  std::pmr::unsynchronized_pool_resource pool_;
  std::pmr::set<Entry> entries_{&pool_};
  std::vector<std::vector<Entry>> by_slot_;  // Each is sorted.
  std::uint64_t magnitudes_ = 0;             // Bit n is set once an entry has had the magnitude n + 1.
  std::vector<Use> uses_;
  std::vector<Entry> present_;
};

}  // namespace cudag::detail
