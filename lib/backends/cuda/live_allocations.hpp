#pragma once

#include <cudag/detail/memory.hpp>
#include <list>
#include <mutex>
#include <span>
#include <vector>

#include "driver/driver.hpp"
#include "program/program.hpp"
#include "support/retired.hpp"

// Tracks the allocations that a launch leaves alive. Destroying a graph does not free them. A driver exec
// frees them when it is launched again, and allocates the same addresses anew.
//
// The exec must outlive its live allocations, or the driver gives their memory to other allocations too, so
// each `LiveAllocation` holds its exec. cudag frees a graph buffer once nothing holds it. The user's code
// frees what an unread capture allocates, without telling cudag, so those are held until the driver reports
// them gone.

namespace cudag::detail {

class LiveAllocation;

/// The allocations of one launch, which stay alive while this or a `Buffer` holds them.
class LiveAllocations final : public Retired {
 public:
  /// Returns an empty slice if the allocation in `slot` is not among them.
  [[nodiscard]] Slice find(std::uint32_t slot) const;
  void release(std::uint32_t slot);

  /// Frees the allocations that no `Buffer` holds, after the work that is queued in `stream`.
  void free_unshared(CUstream stream);

  /// Call this after the launch, if the user's code is to free the allocations. They are then held until
  /// `drop_freed_allocations` finds them freed, even after their recorder has gone.
  void leave_to_user();

 private:
  friend class UnfreedAllocations;
  std::list<std::shared_ptr<LiveAllocation>> allocations_;  // Splicing a list cannot throw.
};

/// The allocation nodes of one driver exec that no node frees.
class UnfreedAllocations : public std::enable_shared_from_this<UnfreedAllocations> {
 public:
  /// Returns null if the lowered `program` has no such node.
  static std::shared_ptr<UnfreedAllocations> of(const Program& program, int device);
  /// Tracks the addresses that an unread capture leaves for the user's code to free. Returns null if none.
  static std::shared_ptr<UnfreedAllocations> at(std::span<const CUdeviceptr> addresses, int device);

  /// Makes each live allocation keep `exec` alive.
  void keep(std::shared_ptr<CUgraphExec_st> exec) noexcept { exec_ = std::move(exec); }

  /// Returns the allocations that the next launch will leave alive. An allocation that a `Buffer` still holds
  /// from an earlier launch is shared with it, and so is freed only once.
  [[nodiscard]] std::unique_ptr<LiveAllocations> for_next_launch();

 private:
  friend class LiveAllocation;

  struct Entry {
    std::uint32_t slot;
    int device;
    std::byte* data;
    std::size_t bytes;
    std::weak_ptr<LiveAllocation> latest = {};
    // The allocation that has to free the memory. `latest` cannot tell, since it expires before the
    // destructor runs.
    const LiveAllocation* must_free = nullptr;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;
  std::shared_ptr<CUgraphExec_st> exec_;
  bool user_frees_ = false;
};

/// Checks a few of the allocations that were left to the user, and drops those that have been freed.
void drop_freed_allocations();

}  // namespace cudag::detail
