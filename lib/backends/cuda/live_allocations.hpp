#pragma once

#include <cudag/detail/memory.hpp>
#include <mutex>
#include <vector>

#include "driver/driver.hpp"
#include "program/program.hpp"
#include "support/retired.hpp"

// The allocations that a launch leaves alive. Destroying a graph does not free them. The driver's exec frees
// them when it is launched again, and allocates the same addresses anew.

namespace cudag::detail {

class LiveAllocation;

/// The allocations of one launch, which stay alive while this or a `Buffer` holds them.
class LiveAllocations final : public Retired {
 public:
  /// Empty if the allocation in `slot` is not among them.
  [[nodiscard]] Slice find(std::uint32_t slot) const;
  void release(std::uint32_t slot);

  /// Frees those that no `Buffer` holds, after the work that is queued in `stream`.
  void free_unshared(CUstream stream);

 private:
  friend class UnfreedAllocations;
  std::vector<std::shared_ptr<LiveAllocation>> allocations_;
};

/// The allocation nodes of one driver exec that no node frees.
class UnfreedAllocations : public std::enable_shared_from_this<UnfreedAllocations> {
 public:
  /// Null if the lowered `program` has none.
  static std::shared_ptr<UnfreedAllocations> of(const Program& program, int device);

  /// The driver would give a live allocation's memory to others too if its exec were destroyed.
  void keep(std::shared_ptr<CUgraphExec_st> exec) noexcept { exec_ = std::move(exec); }

  /// What the launch that follows will leave alive. An allocation that a `Buffer` still holds from an earlier
  /// launch is shared with it, and so is freed only once.
  [[nodiscard]] std::unique_ptr<LiveAllocations> for_next_launch();

 private:
  friend class LiveAllocation;

  struct Entry {
    std::uint32_t slot;
    int device;
    std::byte* data;
    std::size_t bytes;
    std::weak_ptr<LiveAllocation> latest = {};
    const LiveAllocation* must_free =
        nullptr;  // Outlasts `latest`, which expires before its destructor runs.
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;
  std::shared_ptr<CUgraphExec_st> exec_;
};

}  // namespace cudag::detail
