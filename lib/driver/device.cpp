#include <algorithm>
#include <cstring>
#include <cudag/device.hpp>
#include <cudag/graph_memory.hpp>
#include <cudag/location.hpp>
#include <memory>
#include <vector>

#include "driver/context.hpp"
#include "driver/release_thread.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {

constinit std::array<DeviceFacts, 64> device_facts{};

namespace {

/// Whether a device attribute may change, and so must not be cached. Attributes newer than this build may.
bool can_change(int attribute) noexcept {
  constexpr std::array changing{CU_DEVICE_ATTRIBUTE_CLOCK_RATE, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE,
                                CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT,
                                CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO};
  return attribute >= std::min<int>(CU_DEVICE_ATTRIBUTE_MAX, DeviceFacts::size) ||
         std::ranges::find(changing, attribute) != changing.end();
}

/// The properties of a device that `cuDeviceGetAttribute` does not give.
struct Identity {
  std::string name;
  Uuid uuid;
  std::size_t memory_bytes = 0;
};

[[gnu::noinline]] const Identity& publish_identity(std::atomic<const Identity*>& slot, int device) {
  std::array<char, 256> name{};
  CUuuid uuid{};
  auto identity = std::make_unique<Identity>();
  cu::DeviceGetName(name.data(), name.size() - 1, device);
  cu::DeviceGetUuid(&uuid, device);
  cu::DeviceTotalMem(&identity->memory_bytes, device);
  identity->name = name.data();
  std::memcpy(identity->uuid.bytes.data(), &uuid, sizeof uuid);
  const Identity* earlier = nullptr;
  const bool first = slot.compare_exchange_strong(earlier, identity.get(), std::memory_order_acq_rel);
  return first ? *identity.release() : *earlier;
}

const Identity& identity_of(int device) {
  static auto& slots =
      *new std::vector<std::atomic<const Identity*>>(static_cast<std::size_t>(device_count()));
  const auto index = static_cast<std::size_t>(device);
  if (index >= slots.size()) check_device(device);
  const Identity* known = slots[index].load(std::memory_order_acquire);
  return known != nullptr ? *known : publish_identity(slots[index], device);
}

}  // namespace
}  // namespace detail

int Device::read_fact(int ordinal, int which) {
  detail::check_device(ordinal);
  int value = 0;
  const CUresult result =
      cu::DeviceGetAttribute.attempt(&value, static_cast<CUdevice_attribute>(which), ordinal);
  if (result == CUDA_ERROR_INVALID_VALUE || which < 0) {
    fail(Errc::bad_argument, "the driver has no device attribute ", which);
  }
  if (result != CUDA_SUCCESS) detail::fail_driver("cuDeviceGetAttribute", result);
  const auto index = static_cast<std::size_t>(ordinal);
  if (index >= detail::device_facts.size() || detail::can_change(which)) return value;
  return detail::device_facts[index].remember(static_cast<std::size_t>(which), value);
}

Device Device::current() {
  if (count() == 0) return Device{0};
  CUcontext context = nullptr;
  CUdevice device = 0;
  cu::CtxGetCurrent(&context);
  if (context != nullptr) cu::CtxGetDevice(&device);
  return Device{device};
}

int Device::count() noexcept { return detail::device_count(); }

void Device::make_current() const { cu::CtxSetCurrent(detail::context_of(ordinal_)); }

const std::string& Device::name() const { return detail::identity_of(ordinal_).name; }

Uuid Device::uuid() const { return detail::identity_of(ordinal_).uuid; }

std::size_t Device::memory_bytes() const { return detail::identity_of(ordinal_).memory_bytes; }

std::size_t Device::free_memory_bytes() const {
  const DeviceScope scope{ordinal_};
  std::size_t free = 0;
  std::size_t total = 0;
  cu::MemGetInfo(&free, &total);
  return free;
}

std::string to_string(ComputeCapability capability) { return text(capability.major, ".", capability.minor); }

std::string to_string(const Uuid& uuid) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string spelled = "GPU";
  for (std::size_t i = 0; i < uuid.bytes.size(); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) spelled += '-';
    spelled += digits[uuid.bytes[i] / digits.size()];
    spelled += digits[uuid.bytes[i] % digits.size()];
  }
  return spelled;
}

Host Host::numa(int node) {
  if (node < 0) fail(Errc::bad_argument, "there is no NUMA node ", node);
  return Host{node};
}

Device Location::device() const {
  if (is_host()) fail(Errc::bad_argument, "the location is the host, not a device");
  return Device{index_};
}

Host Location::host() const {
  if (is_device()) fail(Errc::bad_argument, "the location is device ", index_, ", not the host");
  return Host{index_};
}

Location default_location() noexcept { return Device::count() > 0 ? Location{Device{0}} : Location{Host{}}; }

std::string to_string(Location location) {
  if (location.is_device()) return text("device ", location.device().ordinal());
  if (const auto node = location.host().numa_node()) return text("host (NUMA node ", *node, ")");
  return location == Host{} ? "host" : "host (current NUMA node)";
}

GraphMemory graph_memory(Device device) {
  const DeviceScope scope{device.ordinal()};
  const auto read = [&](CUgraphMem_attribute which) {
    cuuint64_t value = 0;
    cu::DeviceGetGraphMemAttribute(device.ordinal(), which, &value);
    return std::size_t{value};
  };
  return {read(CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT), read(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT),
          read(CU_GRAPH_MEM_ATTR_USED_MEM_HIGH), read(CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH)};
}

void reset_graph_memory_peaks(Device device) {
  const detail::DeviceScope scope{device.ordinal()};
  for (const auto peak : {CU_GRAPH_MEM_ATTR_USED_MEM_HIGH, CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH}) {
    cuuint64_t zero = 0;
    cu::DeviceSetGraphMemAttribute(device.ordinal(), peak, &zero);
  }
}

void trim_graph_memory(Device device) {
  detail::release_passed();
  const DeviceScope scope{device.ordinal()};
  cu::DeviceGraphMemTrim(device.ordinal());
}

}  // namespace cudag
