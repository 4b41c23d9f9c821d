#pragma once

#include <cudag/detail/api.hpp>

namespace cudag {

/// A GPU, by ordinal. Naming one needs no driver; using one that is absent throws `Errc::no_device`.
class CUDAG_API Device {
 public:
  constexpr explicit Device(int ordinal) noexcept : ordinal_{ordinal} {}

  /// The calling thread's current device, or device 0 if it has none.
  static Device current();

  /// The number of devices, which is 0 without a driver.
  static int count() noexcept;

  [[nodiscard]] constexpr int ordinal() const noexcept { return ordinal_; }
  [[nodiscard]] constexpr int native_handle() const noexcept { return ordinal_; }

  friend constexpr bool operator==(Device, Device) = default;

 private:
  int ordinal_;
};

}  // namespace cudag
