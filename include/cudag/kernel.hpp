#pragma once

#include <cudag/detail/kernel_op.hpp>
#include <cudag/device.hpp>
#include <string>

namespace cudag {

class KernelAttributes;
class Occupancy;

namespace detail {
struct Internals;
CUDAG_API bool same_kernel(const Resource& a, const Resource& b);
}  // namespace detail

/// A shared handle to a kernel, whose arguments are checked at run time. It keeps its module loaded.
class CUDAG_API Kernel {
 public:
  /// Names a `__global__` function.
  template <class... Formal>
  explicit Kernel(void (*function)(Formal...)) : routine_{detail::immortal(detail::routine_of(function))} {}

  Kernel(const Kernel&) = default;
  Kernel& operator=(const Kernel&) = default;

  /// The demangled name, where one can be found.
  [[nodiscard]] std::string name() const;

  /// What the driver reports about the kernel on `device`. Needs <cudag/kernel_attributes.hpp>.
  [[nodiscard]] KernelAttributes attributes(Device device = Device::current()) const;

  /// How much of the kernel `device` runs at once. Needs <cudag/occupancy.hpp>.
  [[nodiscard]] Occupancy occupancy(Device device = Device::current()) const;

  /// A configuration with a thread for each of `n` elements, as `Occupancy::config_for` chooses it.
  [[nodiscard]] LaunchConfig config_for(detail::Count n, Device device = Device::current()) const;

  /// The driver's function on the current device.
  [[nodiscard]] cudaFunction_t native_handle() const;

  /// Whether both name one function. That of a captured node equals the one that was launched.
  friend bool operator==(const Kernel& a, const Kernel& b) {
    return a.routine_ == b.routine_ || detail::same_kernel(*a.routine_, *b.routine_);
  }

 private:
  friend struct detail::Internals;
  explicit Kernel(detail::ResourcePtr routine) noexcept : routine_{std::move(routine)} {}

  detail::ResourcePtr routine_;
};

/// Picks the overload of a `__global__` function that has these parameters.
template <class... Params>
constexpr auto overload(std::type_identity_t<void (*)(Params...)> kernel) noexcept {
  return kernel;
}

}  // namespace cudag
