#pragma once

#include <cudag/detail/fact_cache.hpp>
#include <cudag/kernel.hpp>
#include <optional>

namespace cudag {

/// The driver's `CUfunction_attribute`, in its order.
enum class KernelAttribute : unsigned char {
  max_threads_per_block,
  static_shared_bytes,
  constant_bytes,
  local_bytes,
  registers,
  ptx_version,
  binary_version,
  caches_loads_in_l1,
  max_dynamic_shared_bytes,  ///< Can be set. A launch that needs more raises it.
  shared_carveout,           ///< Can be set: the percentage of L1 to use as shared memory, or -1.
  cluster_must_be_set,
  required_cluster_width,
  required_cluster_height,
  required_cluster_depth,
  non_portable_cluster,       ///< Can be set. A launch with more than 8 blocks in a cluster sets it.
  cluster_scheduling_policy,  ///< Can be set, to a `cudaClusterSchedulingPolicy`.
};

namespace detail {
using KernelFacts = FactCache<static_cast<std::size_t>(KernelAttribute::cluster_scheduling_policy) + 1>;
}

/// The attributes of a kernel on one device. Those that its compiler fixed are read from the driver once, and
/// those that a program can set are read each time. It keeps the kernel's module loaded.
class CUDAG_API KernelAttributes {
 public:
  [[nodiscard]] int get(KernelAttribute which) const {
    return facts_->find(static_cast<std::size_t>(which), [this, which] { return read(which); });
  }

  /// Throws `Errc::bad_argument` if the attribute cannot be set, or cannot have this value.
  void set(KernelAttribute which, int value) const;

  [[nodiscard]] int max_threads_per_block() const { return get(Which::max_threads_per_block); }
  [[nodiscard]] int static_shared_bytes() const { return get(Which::static_shared_bytes); }
  [[nodiscard]] int constant_bytes() const { return get(Which::constant_bytes); }
  [[nodiscard]] int local_bytes() const { return get(Which::local_bytes); }
  [[nodiscard]] int registers() const { return get(Which::registers); }
  [[nodiscard]] ComputeCapability ptx_version() const { return version(Which::ptx_version); }
  [[nodiscard]] ComputeCapability binary_version() const { return version(Which::binary_version); }
  [[nodiscard]] bool caches_loads_in_l1() const { return get(Which::caches_loads_in_l1) != 0; }
  [[nodiscard]] int max_dynamic_shared_bytes() const { return get(Which::max_dynamic_shared_bytes); }
  [[nodiscard]] int shared_carveout() const { return get(Which::shared_carveout); }
  [[nodiscard]] bool cluster_must_be_set() const { return get(Which::cluster_must_be_set) != 0; }
  [[nodiscard]] bool non_portable_cluster() const { return get(Which::non_portable_cluster) != 0; }
  [[nodiscard]] cudaClusterSchedulingPolicy cluster_scheduling_policy() const {
    return static_cast<cudaClusterSchedulingPolicy>(get(Which::cluster_scheduling_policy));
  }

  /// The cluster that the kernel was compiled for, if any.
  [[nodiscard]] std::optional<Dim> required_cluster() const;

  [[nodiscard]] const Kernel& kernel() const noexcept { return kernel_; }
  [[nodiscard]] Device device() const noexcept { return device_; }

 private:
  using Which = KernelAttribute;
  friend class Kernel;
  KernelAttributes(const Kernel& kernel, Device device);

  [[nodiscard]] int read(Which which) const;
  [[nodiscard]] ComputeCapability version(Which which) const { return {get(which) / 10, get(which) % 10}; }

  Kernel kernel_;
  Device device_;
  detail::KernelFacts* facts_;
};

}  // namespace cudag
