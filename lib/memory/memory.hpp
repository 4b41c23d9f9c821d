#pragma once

#include <atomic>
#include <cudag/detail/memory.hpp>
#include <cudag/managed_buffer.hpp>

#include "driver/context.hpp"
#include "driver/pending_step.hpp"

namespace cudag::detail {

/// Creates memory whose release waits until this thread's pending steps have been launched, since those steps
/// may hold its address.
template <std::derived_from<Memory> Kind, class... Arg>
std::shared_ptr<Kind> make_memory(Arg&&... args) {
  return {new Kind(std::forward<Arg>(args)...),
          [](const Kind* memory) { release_after_pending_steps(std::unique_ptr<const Resource>{memory}); }};
}

/// Resets `owner` if it holds memory that is freed in the order of `stream`.
inline void drop_if_ordered_in(ResourcePtr& owner, CUstream stream) noexcept {
  if (owner && owner->sort() == Resource::Sort::memory &&
      static_cast<const Memory&>(*owner).is_ordered_in(stream))
    owner.reset();
}

/// Asks the driver for the type of the memory at `pointer`. Host memory that is mapped only for devices
/// counts as device memory. A device must be current.
Memory::Type memory_type_of(const void* pointer);

/// Probes `pointer` with an invalid `rt_sigprocmask` call: Linux reads the signal set before it rejects the
/// operation, so `EFAULT` means that the memory is unreadable. Unlike `process_vm_readv`, this works on pages
/// that a driver has mapped.
bool host_can_read(const void* pointer);

/// Whether `pointer` points to readable host memory. A device must be current.
bool is_host_memory(const std::byte* pointer);

/// Whether `cuMemMap` put memory at `pointer`. A device must be current.
bool is_mapped_by_program(const void* pointer);

/// Throws in the child of a fork if the parent's driver provided `memory` to the host. The child either
/// shares such pages with the parent, or lacks them.
void refuse_if_inherited(const Memory& memory);

/// Returns an attribute of `pointer`, or zero if the driver does not know the pointer. A device must be
/// current.
template <class Value>
Value pointer_attribute(CUpointer_attribute which, const void* pointer) {
  Value value{};
  void* out = &value;
  cu::PointerGetAttributes(1, &which, &out, address(pointer));
  return value;
}

/// The driver's number for the allocation that holds `pointer`, which is never given out again, or 0.
inline std::size_t allocation_id(const void* pointer) {
  return pointer_attribute<unsigned long long>(CU_POINTER_ATTRIBUTE_BUFFER_ID, pointer);
}

/// Frees device memory that no work uses any more, without waiting for the device's other work.
void free_without_waiting(int device, CUdeviceptr memory) noexcept;

CUmemLocation native_location(Location location);

/// Set once any `Buffer` has borrowed pageable memory on a machine with a device. Kernels may be unable to
/// reach such memory.
inline std::atomic<bool> pageable_was_borrowed{false};

/// Returns a slice of memory that cudag does not free. The slice keeps any `owner` alive.
Slice borrowed_slice(Location location, Memory::Type type, std::byte* data, std::size_t bytes,
                     std::shared_ptr<const void> owner = {});

/// Whether `memory` is a whole heap block, which the allocator's header separates from any other block.
bool is_heap_block(const Memory& memory) noexcept;

/// Whether `pages` is not empty, and the driver keeps memory advice for it.
bool keeps_advice(const Slice& pages);

/// Whether `location` can be the subject of a hint. Throws `Errc::no_device` if it is an absent device.
bool can_be_advised(Location location);

/// Both functions require `keeps_advice(pages)`.
void advise(const Slice& pages, CUmem_advise advice, Location location = Host{});
void read_advice(const Slice& pages, CUmem_range_attribute attribute, std::span<int> values);

}  // namespace cudag::detail
