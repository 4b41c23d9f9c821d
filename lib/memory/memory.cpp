#include "memory/memory.hpp"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <system_error>

#include "driver/launch_record.hpp"
#include "driver/ordered_frees.hpp"
#include "driver/pending_step.hpp"
#include "driver/release_thread.hpp"
#include "driver/stream_state.hpp"
#include "memory/staging.hpp"
#include "support/exit.hpp"
#include "support/fail.hpp"
#include "support/internals.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

constexpr std::size_t alignment = 256;  // Matches the driver's allocations.

[[noreturn]] void refuse_allocation(Location location, std::size_t bytes, CUresult result) {
  throw Error{Errc::driver,
              text("cannot allocate ", bytes, " bytes on ", to_string(location), ": ", describe(result)),
              result};
}

/// Allocates through `attempt`. If the device is out of memory, completes the pending frees and tries once
/// more.
template <class Attempt>
CUdeviceptr allocate_on(Device device, std::size_t bytes, const Attempt& attempt) {
  CUdeviceptr memory = 0;
  CUresult result = attempt(&memory);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    release_passed();
    finish_parked_frees(device.ordinal());
    result = attempt(&memory);
  }
  if (result != CUDA_SUCCESS) refuse_allocation(device, bytes, result);
  return memory;
}

class DeviceMemory final : public Memory {
 public:
  DeviceMemory(Device device, std::size_t size) : Memory{device, Type::device} {
    const DeviceScope scope{device.ordinal()};
    data = pointer(
        allocate_on(device, size, [size](CUdeviceptr* out) { return cu::MemAlloc.attempt(out, size); }));
    bytes = size;
  }

  ~DeviceMemory() override {
    const int device = location.device().ordinal();
    if (releasing()) {
      free_without_waiting(device, address(data));
      return;
    }
    // The free waits for the device, which protects work that has the raw pointer.
    quietly_on(device, [this] { cu::MemFree(address(data)); });
    finish_parked_frees(device);
  }
};

/// Stream-ordered memory. The device must be current during construction.
class OrderedMemory final : public Memory {
 public:
  OrderedMemory(Device device, std::size_t size, const Stream& stream)
      : Memory{device, Type::device},
        state_{Internals::state(stream)},
        allocation_{.device = device.ordinal(), .stream = stream.native_handle(), .bytes = size},
        allocated_{device.ordinal()} {
    cu::StreamGetId(allocation_.stream, &allocation_.stream_id);
    allocation_.memory = allocate_on(device, size, [&](CUdeviceptr* out) {
      return cu::MemAllocAsync.attempt(out, size, allocation_.stream);
    });
    cu::EventRecord.quietly(allocated_, allocation_.stream);
    data = pointer(allocation_.memory);
    bytes = size;
  }

  ~OrderedMemory() override {
    CUstream stream = allocation_.stream;
    const bool lasts =
        state_ || stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    free_in_order(allocation_, lasts ? StreamLife::alive : StreamLife::unknown);
  }

  [[nodiscard]] bool is_ordered_in(cudaStream_t stream) const noexcept override {
    // `CU_STREAM_PER_THREAD` names a different stream on each thread.
    return stream == allocation_.stream && stream != CU_STREAM_PER_THREAD;
  }

  void wait_until_allocated() const override {
    const DeviceScope scope{allocation_.device};
    const AwaitedWork awaited;
    cu::EventSynchronize(allocated_);
  }

 private:
  std::shared_ptr<StreamState> state_;
  OrderedAllocation allocation_;
  SpareEvent allocated_;
};

/// Freeing pinned memory waits for the device and holds up launches meanwhile, so the release
/// thread keeps blocks for the next allocation of their size instead, up to a bound.
class SparePinned {
 public:
  static SparePinned& instance() {
    static auto& spare = *new SparePinned;
    return spare;
  }

  void* take(std::size_t bytes) {
    const std::scoped_lock lock{mutex_};
    const auto block = blocks_.extract(bytes);
    if (block) bytes_ -= bytes;
    return block ? block.mapped() : nullptr;
  }

  /// A device must be current.
  void give(void* block, std::size_t bytes) {
    std::unique_lock lock{mutex_};
    blocks_.emplace(bytes, block);
    bytes_ += bytes;
    if (bytes_ > threshold::spare_pinned_bytes) free_all(lock);
  }

  static void free_at_exit() noexcept {
    quietly_on(last_device, [] {
      std::unique_lock lock{instance().mutex_};
      instance().free_all(lock);
    });
  }

  static inline std::atomic<int> last_device{0};  ///< The device that last pinned a block.

 private:
  void free_all(std::unique_lock<std::mutex>& lock) {
    const auto blocks = std::exchange(blocks_, {});
    bytes_ = 0;
    lock.unlock();
    for (const auto& [size, block] : blocks) cu::MemFreeHost(block);
  }

  std::mutex mutex_;
  std::multimap<std::size_t, void*> blocks_;
  std::size_t bytes_ = 0;
};

class PinnedMemory final : public Memory {
 public:
  PinnedMemory(Host host, std::size_t size)
      : Memory{host, Type::pinned}, device_{Device::current().ordinal()} {
    bytes = size;
    void* block = SparePinned::instance().take(size);
    if (block == nullptr) {
      const DeviceScope scope{device_};
      const CUresult result =
          cu::MemHostAlloc.attempt(&block, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
      if (result != CUDA_SUCCESS) refuse_allocation(host, size, result);
      SparePinned::last_device = device_;
      on_teardown(Teardown::free_spare_memory, SparePinned::free_at_exit);
    }
    data = static_cast<std::byte*>(block);
  }

  ~PinnedMemory() override {
    quietly_on(device_, [this] {
      if (!releasing() || exiting()) return cu::MemFreeHost(data);
      SparePinned::instance().give(data, bytes);
    });
  }

 private:
  int device_;
};

[[noreturn]] void refuse_host_allocation(std::size_t bytes) {
  fail(Errc::bad_argument, "cannot allocate ", bytes, " bytes on the host: there is not that much memory");
}

class PageableMemory final : public Memory {
 public:
  PageableMemory(Host host, std::size_t size) : Memory{host, Type::pageable} {
    void* block = nullptr;
    if (posix_memalign(&block, alignment, size) != 0) refuse_host_allocation(size);
    data = static_cast<std::byte*>(block);
    bytes = size;
  }
  ~PageableMemory() override { std::free(data); }
};

/// Pages bound to one NUMA node, and pinned where there is a driver.
class NumaMemory final : public Memory {
 public:
  NumaMemory(Host host, unsigned node, std::size_t size)
      : Memory{host, Type::pageable}, pages_{map(size), Unmap{size}} {
    data = pages_.get();
    bytes = size;
    constexpr unsigned word_bits = 64;
    std::array<std::uint64_t, 16> mask{};
    errno = EINVAL;
    const bool in_range = node < mask.size() * word_bits;
    if (in_range) mask[node / word_bits] = std::uint64_t{1} << (node % word_bits);
    const bool bound = in_range && syscall(SYS_mbind, data, size, MPOL_BIND, mask.data(),
                                           mask.size() * word_bits + 1, 0) == 0;
    // Where Linux or a sandbox does not support `mbind`, only node 0 is accepted.
    if (!bound && (node != 0 || errno == EINVAL)) {
      fail(Errc::bad_argument, "cannot allocate on NUMA node ", node, ": ",
           std::generic_category().message(errno));
    }
    if (device_count() == 0) return;
    device_ = Device::current().ordinal();
    const DeviceScope scope{device_};
    cu::MemHostRegister(data, size, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    type = Type::pinned;
  }

  ~NumaMemory() override {
    if (type == Type::pinned) quietly_on(device_, [this] { cu::MemHostUnregister(data); });
  }

 private:
  struct Unmap {
    void operator()(std::byte* pages) const noexcept { munmap(pages, size); }
    std::size_t size;
  };

  static std::byte* map(std::size_t size) {
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) refuse_host_allocation(size);
    return static_cast<std::byte*>(pages);
  }

  std::unique_ptr<std::byte, Unmap> pages_;
  int device_ = 0;
};

Slice whole(std::shared_ptr<const Memory> memory) noexcept {
  std::byte* data = memory->data;
  const std::size_t bytes = memory->bytes;
  return {std::move(memory), data, bytes};
}

/// Waits for the work that must finish before the host accesses `buffer`.
void wait_before_access(const Slice& buffer, Access access, const Stream* stream) {
  if (stream != nullptr) {
    wait_for(*stream);
    rethrow_host_error(*stream);
  }
  if (buffer.bytes == 0 || !buffer.memory) return;
  const Memory& memory = *buffer.memory;
  if (stream == nullptr || !memory.is_ordered_in(Internals::raw(*stream))) memory.wait_until_allocated();
  if (stream != nullptr) return;
  const HostAccess host{{address(buffer.data), address(buffer.data) + buffer.bytes},
                        {address(memory.data), address(memory.data) + memory.bytes},
                        access == Access::write,
                        memory.named,
                        memory.type != Memory::Type::device,
                        memory.borrowed};
  check_pending_steps(host);
  wait_for_launches(host);
}

/// Waits for the recorded or launched copies that write `source`, before a buffer is filled from that host
/// memory.
void wait_for_source(std::span<const std::byte> source) {
  const ByteRange bytes{address(source.data()), address(source.data()) + source.size()};
  while (PendingStep* step = certain_writer_of(bytes)) {
    step->launch_early();
    wait_for(step->stream);
  }
  wait_for_launches_that_write(bytes);
}

void copy_bytes(std::byte* to, const std::byte* from, const Slice& buffer) {
  const bool on_host = !buffer.memory || buffer.memory->type == Memory::Type::pinned ||
                       buffer.memory->type == Memory::Type::pageable;
  if (buffer.bytes == 0) return;
  if (buffer.memory) refuse_if_inherited(*buffer.memory);
  if (on_host) {
    std::memmove(to, from, buffer.bytes);
    return;
  }
  const Location location = buffer.memory->location;
  const int device = (location.is_device() ? location.device() : Device::current()).ordinal();
  const DeviceScope scope{device};
  const SpareStream spare{device};
  cu::MemcpyAsync(address(to), address(from), buffer.bytes, spare);
  cu::StreamSynchronize(spare);
}

/// Reads a small buffer of a device through pinned memory, which is faster than the driver's copy to pageable
/// memory. The copy goes into the caller's stream where it can, so that the host waits once. Returns false,
/// having done nothing, if there is no staging block.
bool read_staged(std::span<std::byte> to, const Slice& from, const Stream* stream) {
  const Location location = from.memory->location;
  if (!location.is_device()) return false;
  const DeviceScope scope{location.device().ordinal()};
  const StagingBlock block = take_staging_block(from.bytes);
  if (!block) return false;
  if (stream != nullptr && stream->location() == location) {
    catch_up(*stream);
    if (!from.memory->is_ordered_in(Internals::raw(*stream))) from.memory->wait_until_allocated();
    cu::MemcpyAsync(address(block.get()), address(from.data), from.bytes, Internals::raw(*stream));
    wait_before_access(from, Access::read, stream);
  } else {
    wait_before_access(from, Access::read, stream);
    copy_bytes(block.get(), from.data, from);
  }
  std::copy_n(block.get(), from.bytes, to.data());
  return true;
}

}  // namespace

Slice allocate(Location location, std::size_t bytes) {
  if (location.is_device()) check_device(location.device().ordinal());
  if (bytes == 0)
    return borrowed_slice(location, location.is_device() ? Memory::Type::device : Memory::Type::pageable,
                          nullptr, 0);
  if (location.is_device()) return whole(make_memory<DeviceMemory>(location.device(), bytes));
  const Host host = location.host();
  if (const auto node = host.numa_node()) return whole(make_memory<NumaMemory>(host, *node, bytes));
  if (device_count() > 0) return whole(make_memory<PinnedMemory>(host, bytes));
  return whole(make_memory<PageableMemory>(host, bytes));
}

Slice allocate(const Stream& stream, std::size_t bytes) {
  const Location location = stream.location();
  if (location.is_host() || bytes == 0) return allocate(location, bytes);
  const DeviceScope scope{location.device().ordinal()};
  // The allocation may come before a recorder's calls, so those can stay pending.
  PendingStep* step = pending_step_in(stream);
  if (step != nullptr) step->pause_watch();
  const auto allocated = [&] {
    if (is_capturing(stream.native_handle())) {
      fail(Errc::capture,
           "cannot allocate a Buffer in a stream that is being captured, or for which another ",
           "thread's Recorder has calls: allocate it before, or use GraphDef::allocate");
    }
    queue_parked_frees(stream.native_handle());
    return whole(make_memory<OrderedMemory>(location.device(), bytes, stream));
  };
  if (step == nullptr) return allocated();
  Slice slice;
  try {
    slice = allocated();
  } catch (...) {
    step->resume_watch();
    throw;
  }
  step->resume_watch();
  return slice;
}

Slice borrowed_slice(Location location, Memory::Type type, std::byte* data, std::size_t bytes,
                     std::shared_ptr<const void> owner) {
  struct BorrowedMemory final : Memory {
    using Memory::Memory;
    std::shared_ptr<const void> owner;
  };
  auto memory = make_memory<BorrowedMemory>(location, type);
  memory->borrowed = true;
  memory->owner = std::move(owner);
  memory->data = data;
  memory->bytes = bytes;
  return whole(std::move(memory));
}

bool is_heap_block(const Memory& memory) noexcept { return typeid(memory) == typeid(PageableMemory); }

void copy_in(const Slice& to, std::span<const std::byte> from, const Stream* stream) {
  if (from.size() != to.bytes) {
    fail(Errc::bad_argument, "the buffer is ", to.bytes, " bytes, but ", from.size(),
         " were given: slice it to assign a part");
  }
  wait_before_access(to, Access::write, stream);
  wait_for_source(from);
  copy_bytes(to.data, from.data(), to);
}

Slice allocate_copy(Location location, std::span<const std::byte> from) {
  wait_for_source(from);
  Slice slice = allocate(location, from.size());
  copy_bytes(slice.data, from.data(), slice);
  return slice;
}

void copy_out(std::span<std::byte> to, const Slice& from, const Stream* stream) {
  if (from.bytes > 0 && from.memory && from.memory->type == Memory::Type::device &&
      read_staged(to, from, stream))
    return;
  wait_before_access(from, Access::read, stream);
  copy_bytes(to.data(), from.data, from);
}

bool host_can_read(const void* pointer) {
  constexpr std::size_t set_bytes = 8;
  const CUdeviceptr set = address(pointer) / set_bytes * set_bytes;
  return set != 0 && (syscall(SYS_rt_sigprocmask, ~0, set, nullptr, set_bytes) == 0 || errno != EFAULT);
}

Memory::Type memory_type_of(const void* pointer) {
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_CONTEXT};
  unsigned type = 0;
  unsigned managed = 0;
  CUcontext context = nullptr;
  std::array<void*, 3> values{&type, &managed, static_cast<void*>(&context)};
  cu::PointerGetAttributes(attributes.size(), attributes.data(), values.data(), address(pointer));
  if (managed != 0) return Memory::Type::managed;
  if (type == CU_MEMORYTYPE_HOST && (context != nullptr || host_can_read(pointer)))
    return Memory::Type::pinned;
  return type == 0 ? Memory::Type::pageable : Memory::Type::device;
}

bool is_host_memory(const std::byte* pointer) {
  if (const Memory::Type type = memory_type_of(pointer); type != Memory::Type::pageable)
    return type == Memory::Type::pinned;
  return host_can_read(pointer);
}

void refuse_if_inherited(const Memory& memory) {
  // A child forked after CUDA started has no device, so its pinned or managed memory must be inherited.
  if ((memory.type != Memory::Type::pinned && memory.type != Memory::Type::managed) || memory.bytes == 0 ||
      device_count() > 0) {
    return;
  }
  fail(Errc::unsupported, "the buffer is ", memory.type == Memory::Type::pinned ? "pinned" : "managed",
       " memory of the process that this one was forked from: call to_vector before the fork, and make the "
       "buffer "
       "in the child, or the exec if it is a graph buffer");
}

void free_without_waiting(int device, CUdeviceptr memory) noexcept {
  quietly_on(device, [&] {
    const SpareStream spare{device};
    // A device without memory pools has only the call that waits.
    if (cu::MemFreeAsync.attempt(memory, spare) != CUDA_SUCCESS) return cu::MemFree(memory);
    cu::StreamSynchronize(spare);
  });
}

CUmemLocation native_location(Location location) {
  if (location.is_device()) return {CU_MEM_LOCATION_TYPE_DEVICE, location.device().ordinal()};
  if (const auto node = location.host().numa_node()) return {CU_MEM_LOCATION_TYPE_HOST_NUMA, *node};
  return {location == Host{} ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT, 0};
}

}  // namespace cudag::detail
