// Memory that somebody else allocated.

#include <cudag/device_variable.hpp>

#include "driver/context.hpp"
#include "memory/memory.hpp"
#include "support/fail.hpp"

namespace cudag::detail {

namespace {

std::shared_ptr<Memory> bare_memory(Location location, Memory::Type type, std::byte* data,
                                    std::size_t bytes) {
  auto memory = std::make_shared<Memory>(location, type);
  memory->borrowed = true;
  memory->data = data;
  memory->bytes = bytes;
  return memory;
}

/// The end of the allocation or the address reservation that holds `data`, or null.
const std::byte* end_of_range(const std::byte* data) {
  return pointer(pointer_attribute<CUdeviceptr>(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, data) +
                 pointer_attribute<std::size_t>(CU_POINTER_ATTRIBUTE_RANGE_SIZE, data));
}

/// Throws if the bytes go past their allocation. Mappings in adjacent reservations form one array.
void check_within_allocation(const std::byte* data, std::size_t bytes) {
  for (const std::byte* end = end_of_range(data); end > data;) {
    const std::size_t room = address(end) - address(data);
    if (bytes <= room) return;
    const std::byte* next =
        is_mapped_by_program(end - 1) && is_mapped_by_program(end) ? end_of_range(end) : end;
    if (next <= end) {
      fail(Errc::bad_argument, "the allocation ends ", room, " bytes after the pointer, but ", bytes,
           " were to be borrowed");
    }
    end = next;
  }
}

/// The device that owns `data`, or the current device if the driver names none, as for host memory that only
/// devices can reach.
Device device_of_memory(const std::byte* data) {
  const int ordinal = pointer_attribute<int>(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, data);
  return ordinal >= 0 && ordinal < device_count() ? Device{ordinal} : Device::current();
}

}  // namespace

bool is_mapped_by_program(const void* pointer) {
  CUmemGenericAllocationHandle mapped = 0;
  if (cu::MemRetainAllocationHandle.attempt(&mapped, const_cast<void*>(pointer)) != CUDA_SUCCESS)
    return false;
  cu::MemRelease(mapped);
  return true;
}

Slice borrow_memory(std::byte* data, std::size_t bytes, std::shared_ptr<const void> owner) {
  if (bytes == 0) return borrowed_slice(Host{}, Memory::Type::pageable, data, 0, std::move(owner));
  if (data == nullptr) fail(Errc::bad_argument, "cannot borrow ", bytes, " bytes at a null pointer");
  if (device_count() == 0)
    return borrowed_slice(Host{}, Memory::Type::pageable, data, bytes, std::move(owner));

  const DeviceScope scope{Device::current().ordinal()};
  const Memory::Type type = memory_type_of(data);
  if (type == Memory::Type::pageable) {
    if (!is_host_memory(data) || !is_host_memory(data + bytes - 1))
      fail(Errc::bad_argument, "cannot borrow ", bytes,
           " bytes that neither the host nor a device has allocated");
    pageable_was_borrowed.store(true, std::memory_order_relaxed);
    return borrowed_slice(Host{}, type, data, bytes, std::move(owner));
  }
  check_within_allocation(data, bytes);
  const Location location =
      type == Memory::Type::pinned ? Location{Host{}} : Location{device_of_memory(data)};
  if (owner) return borrowed_slice(location, type, data, bytes, std::move(owner));
  const std::shared_ptr<Memory> memory = bare_memory(location, type, data, bytes);
  memory->unowned = true;
  return {memory, data, bytes};
}

Slice find_device_variable(const volatile void* symbol, std::size_t bytes, Device device, VariableCalls calls,
                           ErrorCalls errors) {
  const DeviceScope scope{device.ordinal()};
  const auto* name = const_cast<const void*>(symbol);
  void* data = nullptr;
  std::size_t size = 0;
  if (calls.address == nullptr || calls.size == nullptr)
    fail(Errc::bad_argument, "device_variable needs the CUDA runtime, which this program does not link");
  if (calls.address(&data, name) != cudaSuccess || calls.size(&size, name) != cudaSuccess || size != bytes) {
    if (size == 0 && errors.take != nullptr) static_cast<void>(errors.take());
    fail(Errc::bad_argument, "device_variable takes a whole __device__ or __constant__ variable that was ",
         "compiled for device ", device.ordinal(), ": for a part of one, slice the buffer");
  }
  const std::shared_ptr<Memory> memory =
      bare_memory(device, Memory::Type::device, static_cast<std::byte*>(data), bytes);
  memory->named = true;
  return {memory, memory->data, bytes};
}

}  // namespace cudag::detail
