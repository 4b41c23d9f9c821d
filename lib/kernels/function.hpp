#pragma once

#include <atomic>
#include <cudag/kernel_attributes.hpp>
#include <vector>

#include "driver/driver.hpp"
#include "kernels/routine.hpp"

namespace cudag::detail {

/// A kernel on one device, and the facts about it that launches need.
struct LoadedFunction {
  int device = 0;
  CUfunction handle = nullptr;
  int max_threads = 0;
  int static_shared_bytes = 0;
  Dim required_cluster{0, 0, 0};
  bool cluster_must_be_set = false;    ///< Without it, a required cluster is the unit of the grid.
  bool waits_for_predecessor = false;  ///< So that a programmatic edge may lead to it.

  /// Where the device has each parameter. It differs from the host's layout only for the lambdas
  /// that nvcc wraps; where it does not, the arguments go to the driver as one block.
  std::vector<Parameter> layout;
  std::size_t bytes = 0;
  bool same_layout = true;

  mutable KernelFacts attributes;

  const LoadedFunction* next = nullptr;
};

/// The subject of a kernel node. It is looked up on each device when first needed there.
class Function : public KernelRoutine {
 public:
  ~Function() override;

  /// Takes no lock after the first call for a device.
  [[nodiscard]] const LoadedFunction& on(int device) const {
    for (const auto* loaded = loaded_.load(std::memory_order_acquire); loaded != nullptr;
         loaded = loaded->next) {
      if (loaded->device == device) return *loaded;
    }
    return load(device);
  }

  /// Raises one of the function's attributes to at least `value`. The device must be current.
  void raise(int device, CUfunction_attribute attribute, int value) const;

  /// Sets one, and keeps the cached attributes true. The device must be current.
  [[nodiscard]] CUresult set(int device, CUfunction_attribute attribute, int value) const;

 protected:
  /// Called with `device` current.
  [[nodiscard]] virtual CUfunction find(int device) const = 0;

 private:
  const LoadedFunction& load(int device) const;

  mutable std::atomic<const LoadedFunction*> loaded_{nullptr};
};

/// The parameters of a function, as the driver reports them. Its device must be current.
std::vector<Parameter> parameters_of(CUfunction function);

/// Just past the last parameter.
inline std::size_t end_of(std::span<const Parameter> parameters) noexcept {
  return parameters.empty() ? 0 : parameters.back().offset + parameters.back().size;
}

}  // namespace cudag::detail
