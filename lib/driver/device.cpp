#include <algorithm>
#include <cstring>
#include <cudag/device.hpp>
#include <memory>
#include <vector>

#include "driver/context.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {

namespace cu {
CUDAG_ENTRY_POINT(DeviceGetName, 2000);
CUDAG_ENTRY_POINT(DeviceGetUuid, 11040);
CUDAG_ENTRY_POINT(DeviceTotalMem, 3020);
CUDAG_ENTRY_POINT(MemGetInfo, 3020);
}  // namespace cu

constinit std::array<DeviceFacts, 64> device_facts{};

namespace {

/// An attribute that is newer than this build may change for all that is known here.
bool can_change(int attribute) noexcept {
  constexpr std::array changing{CU_DEVICE_ATTRIBUTE_CLOCK_RATE, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE,
                                CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT,
                                CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO};
  return attribute >= std::min<int>(CU_DEVICE_ATTRIBUTE_MAX, DeviceFacts::size) ||
         std::ranges::find(changing, attribute) != changing.end();
}

/// The facts that are no attributes.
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

namespace cu = detail::cu;

int Device::read_fact(int ordinal, int which) {
  detail::check_device(ordinal);
  int value = 0;
  const CUresult result =
      cu::DeviceGetAttribute.attempt(&value, static_cast<CUdevice_attribute>(which), ordinal);
  if (result == CUDA_ERROR_INVALID_VALUE || which < 0) {
    detail::fail(Errc::bad_argument, "the driver has no device attribute ", which);
  }
  if (result != CUDA_SUCCESS) detail::fail_driver("cuDeviceGetAttribute", result);
  const auto index = static_cast<std::size_t>(ordinal);
  if (index >= detail::device_facts.size() || detail::can_change(which)) return value;
  return detail::device_facts[index].remember(static_cast<std::size_t>(which), value);
}

void Device::make_current() const { cu::CtxSetCurrent(detail::context_of(ordinal_)); }

const std::string& Device::name() const { return detail::identity_of(ordinal_).name; }

Uuid Device::uuid() const { return detail::identity_of(ordinal_).uuid; }

std::size_t Device::memory_bytes() const { return detail::identity_of(ordinal_).memory_bytes; }

std::size_t Device::free_memory_bytes() const {
  const detail::DeviceScope scope{ordinal_};
  std::size_t free = 0;
  std::size_t total = 0;
  cu::MemGetInfo(&free, &total);
  return free;
}

std::string to_string(ComputeCapability capability) {
  return detail::text(capability.major, ".", capability.minor);
}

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

}  // namespace cudag
