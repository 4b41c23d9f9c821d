#include <cudag/graph_memory.hpp>
#include <cudag/location.hpp>

#include "driver/context.hpp"
#include "driver/reaper.hpp"
#include "support/fail.hpp"

namespace cudag {

using detail::fail;
namespace cu = detail::cu;

Device Device::current() {
  if (count() == 0) return Device{0};
  CUcontext context = nullptr;
  CUdevice device = 0;
  cu::CtxGetCurrent(&context);
  if (context != nullptr) cu::CtxGetDevice(&device);
  return Device{device};
}

int Device::count() noexcept { return detail::device_count(); }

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
  if (location.is_device()) return detail::text("device ", location.device().ordinal());
  if (const auto node = location.host().numa_node()) return detail::text("host (NUMA node ", *node, ")");
  return location == Host{} ? "host" : "host (current NUMA node)";
}

GraphMemory graph_memory(Device device) {
  const detail::DeviceScope scope{device.ordinal()};
  const auto read = [&](CUgraphMem_attribute which) {
    cuuint64_t value = 0;
    cu::DeviceGetGraphMemAttribute(device.ordinal(), which, &value);
    return std::size_t{value};
  };
  return {read(CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT), read(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT),
          read(CU_GRAPH_MEM_ATTR_USED_MEM_HIGH), read(CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH)};
}

void trim_graph_memory(Device device) {
  detail::release_passed();
  const detail::DeviceScope scope{device.ordinal()};
  cu::DeviceGraphMemTrim(device.ordinal());
}

}  // namespace cudag
