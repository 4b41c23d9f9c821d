#pragma once

#include <cudag/detail/kernel_op.hpp>
#include <string>

namespace cudag {

namespace detail {
struct Internals;
}

/// A shared handle to a kernel, whose arguments are checked at run time.
class CUDAG_API Kernel {
 public:
  /// Names a `__global__` function.
  template <class... P>
  explicit Kernel(void (*function)(P...)) : routine_{detail::immortal(detail::routine_of(function))} {}

  Kernel(const Kernel&) = default;
  Kernel& operator=(const Kernel&) = default;

  /// The demangled name, where one can be found.
  [[nodiscard]] std::string name() const;

  /// The driver's function on the current device.
  [[nodiscard]] cudaFunction_t native_handle() const;

  friend bool operator==(const Kernel&, const Kernel&) = default;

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
