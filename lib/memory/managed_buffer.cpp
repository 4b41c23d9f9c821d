#include <unistd.h>

#include <algorithm>
#include <cudag/managed_buffer.hpp>

#include "driver/context.hpp"
#include "driver/stream_state.hpp"
#include "memory/memory.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {

namespace cu {
// The signatures of the batch calls are written out, so that a build with an older toolkit has them too.
constexpr int batch_version = 13000;
using MoveBatch = EntryPoint<CUresult (*)(CUdeviceptr*, std::size_t*, std::size_t, CUmemLocation*,
                                          std::size_t*, std::size_t, unsigned long long, CUstream)>;
using DiscardBatch =
    EntryPoint<CUresult (*)(CUdeviceptr*, std::size_t*, std::size_t, unsigned long long, CUstream)>;
constinit MoveBatch MemPrefetchBatchAsync{"cuMemPrefetchBatchAsync", batch_version};
constinit MoveBatch MemDiscardAndPrefetchBatchAsync{"cuMemDiscardAndPrefetchBatchAsync", batch_version};
constinit DiscardBatch MemDiscardBatchAsync{"cuMemDiscardBatchAsync", batch_version};
}  // namespace cu

namespace {

class ManagedMemory final : public Memory {
 public:
  ManagedMemory(Device device, std::size_t size) : Memory{device, Type::managed} {
    const DeviceScope scope{device.ordinal()};
    CUdeviceptr memory = 0;
    const CUresult result = cu::MemAllocManaged.attempt(&memory, size, CU_MEM_ATTACH_GLOBAL);
    if (result != CUDA_SUCCESS) {
      throw Error{Errc::driver,
                  text("cannot allocate ", size, " bytes of managed memory: ", describe(result)), result};
    }
    data = pointer(memory);
    bytes = size;
  }

  // The driver has no stream-ordered free for managed memory.
  ~ManagedMemory() override {
    quietly_on(location.device().ordinal(), [this] { cu::MemFree(address(data)); });
  }
};

int home_of(const Slice& pages) { return pages.memory->location.device().ordinal(); }

/// Throws unless `result` is a success. The driver reports a NUMA node that it cannot use only as an invalid
/// value, so this names the node.
void check_hint(CUresult result, const char* call, std::span<const Location> locations) {
  if (result == CUDA_SUCCESS) return;
  const auto on_node = [](Location location) { return location.is_host() && location != Host{}; };
  const auto node = std::ranges::find_if(locations, on_node);
  if (result != CUDA_ERROR_INVALID_VALUE || node == locations.end()) fail_driver(call, result);
  throw Error{
      Errc::bad_argument,
      text("the driver cannot place managed memory on the ", to_string(*node), ": ", describe(result)),
      result};
}

int read_one(const Slice& pages, CUmem_range_attribute attribute) {
  int value = 0;
  read_advice(pages, attribute, {&value, 1});
  return value;
}

/// Reads a location as a type and an id, since the attributes with a bare ordinal cannot name a NUMA node.
std::optional<Location> read_location(const Slice& pages, CUmem_range_attribute type,
                                      CUmem_range_attribute id) {
  if (!keeps_advice(pages)) return std::nullopt;
  switch (read_one(pages, type)) {
    case CU_MEM_LOCATION_TYPE_DEVICE:
      return Device{read_one(pages, id)};
    case CU_MEM_LOCATION_TYPE_HOST:
      return Host{};
    case CU_MEM_LOCATION_TYPE_HOST_NUMA:
      return Host::numa(read_one(pages, id));
    default:
      return std::nullopt;
  }
}

/// Byte ranges as the driver's batch calls take them.
struct Ranges {
  void add(CUdeviceptr first, CUdeviceptr end) {
    if (first >= end) return;
    starts.push_back(first);
    sizes.push_back(end - first);
  }
  friend bool operator==(const Ranges&, const Ranges&) = default;

  std::vector<CUdeviceptr> starts;
  std::vector<std::size_t> sizes;
};

/// Checks a batch of managed buffers, drops the empty ones, and queues a prefetch or discard for the rest.
class Batch {
 public:
  Batch(const ManagedBatch& batch, const Destinations& to, const Stream& stream) {
    if (!to.one_for_all && to.locations.size() != batch.buffers.size()) {
      fail(Errc::bad_argument, "the batch has ", batch.buffers.size(), " buffers, but ", to.locations.size(),
           " locations: give one location, or one for each buffer");
    }
    for (const Location location : to.locations) hints_apply_ = can_be_advised(location) && hints_apply_;
    for (std::size_t i = 0; i < batch.buffers.size(); ++i) {
      if (batch.buffers[i].bytes > 0) add(batch.buffers[i], to.locations[to.one_for_all ? 0 : i]);
    }
    hints_apply_ = hints_apply_ && !locations_.empty() && takes_hints(stream.location());
    if (hints_apply_) enter(stream);
  }

  Hint prefetch() {
    if (!hints_apply_) return Hint::skipped;
    if (locations_.size() > 1 && has_batch_calls()) {
      return move_with(cu::MemPrefetchBatchAsync, "cuMemPrefetchBatchAsync");
    }
    for (std::size_t i = 0; i < locations_.size(); ++i) {
      const auto queue = [&](CUstream stream) {
        return cu::MemPrefetchAsync.attempt(all_.starts[i], all_.sizes[i], native_location(locations_[i]), 0,
                                            stream);
      };
      check_hint(in_stream(queue), "cuMemPrefetchAsync", {&locations_[i], 1});
    }
    return Hint::applied;
  }

  Hint discard() {
    if (!hints_apply_ || !has_batch_calls() || whole_pages_.starts.empty()) return Hint::skipped;
    const auto queue = [this](CUstream stream) {
      return cu::MemDiscardBatchAsync.attempt(whole_pages_.starts.data(), whole_pages_.sizes.data(),
                                              whole_pages_.starts.size(), 0, stream);
    };
    return outcome(in_stream(queue), "cuMemDiscardBatchAsync");
  }

  Hint discard_prefetch() {
    if (hints_apply_ && has_batch_calls() && whole_pages_ == all_) {
      return move_with(cu::MemDiscardAndPrefetchBatchAsync, "cuMemDiscardAndPrefetchBatchAsync");
    }
    discard();
    return prefetch();
  }

 private:
  static bool has_batch_calls() {
    for (int device = 0; device < device_count(); ++device) {
      if (!takes_hints(Device{device})) return false;
    }
    int version = 0;
    cu::DriverGetVersion(&version);
    return version >= cu::batch_version;
  }

  void add(const Slice& pages, Location destination) {
    static const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const CUdeviceptr first = address(pages.data);
    const CUdeviceptr end = first + pages.bytes;
    all_.add(first, end);
    whole_pages_.add((first + page - 1) / page * page, end / page * page);
    locations_.push_back(destination);
    hints_apply_ = hints_apply_ && keeps_advice(pages);
  }

  void enter(const Stream& stream) {
    catch_up(stream);
    scope_.emplace(stream.location().device().ordinal());
    stream_ = stream.native_handle();
    if (is_capturing(stream_)) {
      fail(Errc::capture, "the driver cannot capture a prefetch or a discard: use GraphDef::prefetch");
    }
  }

  /// Calls `queue(stream)`. The batch calls refuse the legacy default stream, so the per-thread stream is
  /// used instead, and events order it with the legacy one.
  template <class Queue>
  CUresult in_stream(const Queue& queue) const {
    if (stream_ != nullptr && stream_ != CU_STREAM_LEGACY) return queue(stream_);
    const SpareEvent event{Device::current().ordinal()};
    const auto order = [&](CUstream first, CUstream second) {
      cu::EventRecord(event, first);
      cu::StreamWaitEvent(second, event, 0);
    };
    order(stream_, CU_STREAM_PER_THREAD);
    const CUresult result = queue(CU_STREAM_PER_THREAD);
    order(CU_STREAM_PER_THREAD, stream_);
    return result;
  }

  Hint move_with(cu::MoveBatch& call, const char* name) {
    std::vector<CUmemLocation> runs;
    std::vector<std::size_t> firsts;
    for (std::size_t i = 0; i < locations_.size(); ++i) {
      if (i > 0 && locations_[i] == locations_[i - 1]) continue;
      runs.push_back(native_location(locations_[i]));
      firsts.push_back(i);
    }
    const auto queue = [&](CUstream stream) {
      return call.attempt(all_.starts.data(), all_.sizes.data(), locations_.size(), runs.data(),
                          firsts.data(), runs.size(), 0, stream);
    };
    return outcome(in_stream(queue), name);
  }

  Hint outcome(CUresult result, const char* call) const {
    if (result == CUDA_ERROR_NOT_SUPPORTED) return Hint::skipped;
    check_hint(result, call, locations_);
    return Hint::applied;
  }

  Ranges all_;
  Ranges whole_pages_;  // A discard may touch only these, since a partly covered page holds other data too.
  std::vector<Location> locations_;
  bool hints_apply_ = true;
  std::optional<DeviceScope> scope_;
  CUstream stream_ = nullptr;
};

}  // namespace

bool keeps_advice(const Slice& pages) { return pages.bytes > 0 && takes_hints(pages.memory->location); }

bool can_be_advised(Location location) { return location.is_host() || takes_hints(location); }

void advise(const Slice& pages, CUmem_advise advice, Location location) {
  const DeviceScope scope{home_of(pages)};
  check_hint(cu::MemAdvise.attempt(address(pages.data), pages.bytes, advice, native_location(location)),
             "cuMemAdvise", {&location, 1});
}

void read_advice(const Slice& pages, CUmem_range_attribute attribute, std::span<int> values) {
  const DeviceScope scope{home_of(pages)};
  cu::MemRangeGetAttribute(values.data(), values.size_bytes(), attribute, address(pages.data), pages.bytes);
}

Slice allocate_managed(std::optional<Device> device, std::size_t bytes) {
  if (!device && device_count() == 0) return allocate(Host{}, bytes);
  const Device home = device ? *device : Device::current();
  check_device(home.ordinal());
  if (bytes == 0) return borrowed_slice(home, Memory::Type::managed, nullptr, 0);
  const auto memory = make_memory<ManagedMemory>(home, bytes);
  return {memory, memory->data, bytes};
}

Slice wrap_managed(std::byte* data, std::size_t bytes, std::shared_ptr<const void> owner) {
  constexpr const char* refusal = "the pointer is not to managed memory, which cudaMallocManaged gives";
  if (device_count() == 0) fail(Errc::bad_argument, refusal, ": this machine has no device");
  const Device device = Device::current();
  const DeviceScope scope{device.ordinal()};
  if (data == nullptr || memory_type_of(data) != Memory::Type::managed) fail(Errc::bad_argument, refusal);
  CUdeviceptr start = 0;
  std::size_t size = 0;
  cu::MemGetAddressRange(&start, &size, address(data));
  if (const std::size_t room = start + size - address(data); bytes > room) {
    fail(Errc::bad_argument, "the managed allocation ends ", room, " bytes after the pointer, but ", bytes,
         " were asked for");
  }
  return borrowed_slice(device, Memory::Type::managed, data, bytes, std::move(owner));
}

bool read_mostly(const Slice& pages) {
  return keeps_advice(pages) && read_one(pages, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY) != 0;
}

Hint set_read_mostly(const Slice& pages, bool value) {
  if (!keeps_advice(pages)) return Hint::skipped;
  advise(pages, value ? CU_MEM_ADVISE_SET_READ_MOSTLY : CU_MEM_ADVISE_UNSET_READ_MOSTLY);
  return Hint::applied;
}

std::optional<Location> preferred_location(const Slice& pages) {
  return read_location(pages, CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE,
                       CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID);
}

Hint set_preferred_location(const Slice& pages, std::optional<Location> location) {
  const Location place = location.value_or(Host{});
  if (!can_be_advised(place) || !keeps_advice(pages)) return Hint::skipped;
  advise(pages, location ? CU_MEM_ADVISE_SET_PREFERRED_LOCATION : CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION,
         place);
  if (place.is_device() || place == Host{}) return Hint::applied;
  // Where it cannot prefer a NUMA node, the driver reports success and keeps the earlier place.
  const std::optional<Location> kept = preferred_location(pages);
  const bool on_a_node = kept && kept->is_host() && kept != Host{};
  return on_a_node && (kept == place || place == Host::numa_current()) ? Hint::applied : Hint::skipped;
}

std::optional<Location> last_prefetch_location(const Slice& pages) {
  return read_location(pages, CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE,
                       CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID);
}

}  // namespace detail

bool takes_hints(Location location) {
  return location.is_device() && location.device().attribute(cudaDevAttrConcurrentManagedAccess) != 0;
}

Hint prefetch(const detail::ManagedBatch& buffers, const detail::Destinations& to, const Stream& stream) {
  return detail::Batch{buffers, to, stream}.prefetch();
}

Hint discard(const detail::ManagedBatch& buffers, const Stream& stream) {
  return detail::Batch{buffers, Host{}, stream}.discard();
}

Hint discard_prefetch(const detail::ManagedBatch& buffers, const detail::Destinations& to,
                      const Stream& stream) {
  return detail::Batch{buffers, to, stream}.discard_prefetch();
}

}  // namespace cudag
