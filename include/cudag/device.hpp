#pragma once

#include <driver_types.h>

#include <array>
#include <compare>
#include <cudag/detail/api.hpp>
#include <cudag/detail/fact_cache.hpp>
#include <string>

namespace cudag {

namespace detail {
/// The attributes that cannot change, by ordinal. It is here so that a hit needs no call.
using DeviceFacts = FactCache<160>;
extern CUDAG_API std::array<DeviceFacts, 64> device_facts;
}  // namespace detail

/// Compares as a version does: `capability >= ComputeCapability{9, 0}`.
struct ComputeCapability {
  int major = 0;
  int minor = 0;

  friend constexpr bool operator==(const ComputeCapability&, const ComputeCapability&) = default;
  friend constexpr auto operator<=>(const ComputeCapability&, const ComputeCapability&) = default;
};

/// Names a device across processes, whatever its ordinal.
struct Uuid {
  std::array<unsigned char, 16> bytes{};

  friend bool operator==(const Uuid&, const Uuid&) = default;
};

/// Such as "9.0".
CUDAG_API std::string to_string(ComputeCapability capability);

/// As `CUDA_VISIBLE_DEVICES` takes it: "GPU-" and five groups of hexadecimal digits.
CUDAG_API std::string to_string(const Uuid& uuid);

/// A GPU, by ordinal. Naming one needs no driver; using one that is absent throws `Errc::no_device`.
/// Facts that cannot change are read from the driver once. Any thread may read them, with no lock.
class CUDAG_API Device {
 public:
  constexpr explicit Device(int ordinal) noexcept : ordinal_{ordinal} {}

  /// The calling thread's current device, or device 0 if it has none.
  static Device current();

  /// The number of devices, which is 0 without a driver.
  static int count() noexcept;

  /// Makes this the calling thread's current device, for the CUDA runtime too.
  void make_current() const;

  [[nodiscard]] constexpr int ordinal() const noexcept { return ordinal_; }
  [[nodiscard]] constexpr int native_handle() const noexcept { return ordinal_; }

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] Uuid uuid() const;
  [[nodiscard]] ComputeCapability compute_capability() const {
    return {attribute(cudaDevAttrComputeCapabilityMajor), attribute(cudaDevAttrComputeCapabilityMinor)};
  }
  [[nodiscard]] int multiprocessors() const { return attribute(cudaDevAttrMultiProcessorCount); }
  [[nodiscard]] std::size_t l2_bytes() const {
    return static_cast<std::size_t>(attribute(cudaDevAttrL2CacheSize));
  }
  [[nodiscard]] std::size_t memory_bytes() const;

  /// What no process has allocated, at this moment.
  [[nodiscard]] std::size_t free_memory_bytes() const;

  /// Any attribute, by the runtime's enum or the driver's. Those that can change, such as clock rates
  /// and the compute mode, are read each time. Throws `Errc::bad_argument` if the driver has no such one.
  [[nodiscard]] int attribute(cudaDeviceAttr which) const { return fact(static_cast<int>(which)); }
  template <class DriverAttribute>
    requires requires { DriverAttribute::CU_DEVICE_ATTRIBUTE_MAX; }
  [[nodiscard]] int attribute(DriverAttribute which) const {
    return fact(static_cast<int>(which));
  }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  [[nodiscard]] int fact(int which) const {
    const auto index = static_cast<std::size_t>(ordinal_);
    const auto miss = [this, which] { return read_fact(ordinal_, which); };
    if (index >= detail::device_facts.size()) return miss();
    return detail::device_facts[index].find(static_cast<std::size_t>(which), miss);
  }
  static int read_fact(int ordinal, int which);

  int ordinal_;
};

}  // namespace cudag
