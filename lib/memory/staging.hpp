#pragma once

#include <cstddef>
#include <memory>

namespace cudag::detail {

/// A small block of pinned memory that every device can reach. Taking and dropping one calls no driver,
/// except when the pool grows. Its owner keeps it until the work that uses it has ended.
using StagingBlock = std::shared_ptr<std::byte>;

/// Null if `bytes` is above `threshold::staged_bytes`, or if the pool is used up. A device must be current.
StagingBlock take_staging_block(std::size_t bytes);

/// A copy of some host memory, in a staging block if `pinned` is set and there is one, and otherwise on the
/// heap.
std::shared_ptr<std::byte> snapshot_of(const std::byte* data, std::size_t bytes, bool pinned);

}  // namespace cudag::detail
