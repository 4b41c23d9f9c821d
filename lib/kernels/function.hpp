#pragma once

#include <atomic>
#include <cudag/kernel_attributes.hpp>
#include <optional>
#include <vector>

#include "driver/driver.hpp"
#include "kernels/routine.hpp"

namespace cudag::detail {

/// A kernel on one device, and the facts about it that launches need.
struct LoadedFunction {
  /// The threads of `block`. Throws `Errc::bad_argument` unless the kernel can have that many.
  int threads_of(Dim block) const;  // NOLINT(modernize-use-nodiscard): it serves as a check too.
  [[nodiscard]] std::size_t most_shared_bytes() const;

  /// The caller has checked `block` with `threads_of`, and `shared_bytes` with `allow_shared_bytes`. The
  /// device must be current.
  [[nodiscard]] int blocks_per_multiprocessor(Dim block, std::size_t shared_bytes) const;

  int device = 0;
  CUfunction handle = nullptr;
  int max_threads = 0;
  int static_shared_bytes = 0;
  Dim required_cluster{0, 0, 0};
  bool cluster_must_be_set = false;
  bool can_wait = false;       ///< See the function of this name.
  bool has_constants = false;  ///< The kernel's module has a `__constant__`, which the kernel may read.

  /// The offset and size of each parameter on the device. This differs from the host's layout only for
  /// lambdas that nvcc wraps. If the two layouts agree, the arguments go to the driver as one block.
  std::vector<Parameter> layout;
  std::size_t bytes = 0;
  bool same_layout = true;

  mutable KernelFacts attributes;

  const LoadedFunction* next = nullptr;
};

/// A kernel that can run on a device. Its `CUfunction` is looked up on each device when first needed there.
class Function : public KernelRoutine {
 public:
  ~Function() override;

  /// Loads the kernel on `device` if need be. Takes no lock after the first call for a device.
  [[nodiscard]] const LoadedFunction& on(int device) const {
    for (const auto* loaded = loaded_.load(std::memory_order_acquire); loaded != nullptr;
         loaded = loaded->next) {
      if (loaded->device == device) return *loaded;
    }
    return load(device);
  }

  /// As `on`, but loads the facts anew if the program has since set another required cluster size.
  [[nodiscard]] const LoadedFunction& now_on(int device) const;

  /// For a kernel that was found in a captured or native graph, the device of that graph.
  [[nodiscard]] virtual std::optional<int> captured_on() const noexcept { return std::nullopt; }

  /// Both raise the kernel's attributes to what a launch needs, and throw if the device cannot provide it.
  void allow_shared_bytes(int device, std::size_t bytes) const;
  void allow_cluster(int device, Dim cluster) const;

  /// Sets one of the function's attributes. The device must be current.
  [[nodiscard]] CUresult set(int device, CUfunction_attribute attribute, int value) const;

 protected:
  /// Called with `device` current.
  [[nodiscard]] virtual CUfunction find(int device) const = 0;

 private:
  const LoadedFunction& load(int device) const;
  void raise(int device, CUfunction_attribute attribute, int value) const;

  mutable std::atomic<const LoadedFunction*> loaded_{nullptr};
};

/// The device must be current.
int attribute_of(CUfunction function, CUfunction_attribute attribute);

/// Whether a kernel was compiled for an architecture that has `cudaGridDependencySynchronize`. Code for an
/// older one leaves that call out, also when it runs on a newer device. The device must be current.
bool can_wait(CUfunction function);

/// The cluster size that a function requires now, or all zeros. `device` must be current.
Dim required_cluster_of(CUfunction function, int device);

/// The parameters of a function, as the driver reports them. Its device must be current.
std::vector<Parameter> parameters_of(CUfunction function);

/// The offset just past the last parameter.
inline std::size_t end_of(std::span<const Parameter> parameters) noexcept {
  return parameters.empty() ? 0 : parameters.back().offset + parameters.back().size;
}

}  // namespace cudag::detail
