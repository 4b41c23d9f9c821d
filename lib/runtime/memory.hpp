#pragma once

#include <cudag/detail/memory.hpp>

#include "runtime/driver.hpp"

namespace cudag::detail {

/// What the driver knows `pointer` to be. A device must be current.
Memory::Type memory_type_of(const void* pointer);

/// Frees device memory that no work uses any more, without waiting for the device's other work.
void free_without_waiting(int device, CUdeviceptr memory) noexcept;

/// Frees the pinned blocks that were kept for reuse.
void free_spare_pinned_memory() noexcept;

CUmemLocation native_location(Location location);

/// A slice of memory that somebody else frees.
Slice borrowed_slice(Location location, Memory::Type type, std::byte* data, std::size_t bytes);

}  // namespace cudag::detail
