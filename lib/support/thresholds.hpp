#pragma once

#include <chrono>
#include <cstddef>

// The numbers that choose between two correct ways for the sake of speed. docs/performance.md says how those
// of lowering were measured.

namespace cudag::detail::threshold {

// Fills and copies as kernels. A unit is what one thread moves: 16 bytes if the operands are aligned to that,
// and otherwise 4 or 1.

/// Up to this many units, a kernel is as fast as the driver's fill or copy within a device, or faster.
inline constexpr std::size_t transfer_units = std::size_t{64} << 10U;
/// The same, where the units are narrower than 16 bytes. The driver's own kernels then use wider accesses.
inline constexpr std::size_t narrow_transfer_units = std::size_t{4} << 10U;
/// The driver is slow for pitched rows of up to this many bytes, however many there are.
inline constexpr std::size_t narrow_row_bytes = 64;
/// Up to this size, a kernel copies pinned memory in half the time of a copy engine, or less. A larger copy
/// gains little, and is more likely to be meant to overlap the kernels of another stream.
inline constexpr std::size_t host_copy_bytes = std::size_t{64} << 10U;
/// A store to the host of up to this size may be a flag that the host polls, so it is worth a fence.
inline constexpr std::size_t flag_bytes = 64;

// Pageable memory.

/// Up to this size, a recorder and `to_vector` move pageable memory through a block of pinned memory.
inline constexpr std::size_t staged_bytes = std::size_t{16} << 10U;
/// The pinned memory that all those blocks may take. Beyond it, the driver stages the copy.
inline constexpr std::size_t staging_pool_bytes = std::size_t{8} << 20U;

// Waiting for a launch.

/// How often a wait that polls pinned memory also asks the driver, which alone knows of a fault.
inline constexpr std::chrono::microseconds query_interval{50};
/// How long a wait spins before it begins to sleep.
inline constexpr std::chrono::milliseconds spin_time{5};
/// Each sleep lasts the time waited so far divided by this, which bounds what sleeping adds to a step.
inline constexpr int sleep_divisor = 128;

}  // namespace cudag::detail::threshold
