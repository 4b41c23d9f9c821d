#pragma once

#include <cudag/kernel.hpp>

namespace cudag {

/// How much of a kernel one device runs at once. `shared_bytes` is a block's dynamic shared memory, and
/// needs no opt-in. A question about a launch that the device cannot run throws `Errc::bad_argument`.
class CUDAG_API Occupancy {
 public:
  [[nodiscard]] int blocks_per_multiprocessor(Dim block, std::size_t shared_bytes = 0) const;

  /// The blocks on the whole device, which is the largest cooperative grid.
  [[nodiscard]] int resident_blocks(Dim block, std::size_t shared_bytes = 0) const;

  /// The block size that keeps most threads resident, and the smallest grid that fills the device with it.
  [[nodiscard]] LaunchConfig full_config(std::size_t shared_bytes = 0) const;

  /// A one-dimensional launch with at least `n` threads, and at least one block. Its block is that of
  /// `full_config`, or as many fewer warps as spreads a small `n` over every multiprocessor.
  [[nodiscard]] LaunchConfig config_for(detail::Count n, std::size_t shared_bytes = 0) const;

  /// The dynamic shared memory that each block can have while `blocks` share a multiprocessor.
  [[nodiscard]] std::size_t available_shared_bytes(Dim block, int blocks) const;

  /// The most blocks in a cluster, whatever `config.cluster` is, and the clusters of `config` that run
  /// at once. Both throw `Errc::unsupported` below compute capability 9.0.
  [[nodiscard]] int max_cluster_size(const LaunchConfig& config) const;
  [[nodiscard]] int resident_clusters(const LaunchConfig& config) const;

 private:
  friend class Kernel;
  Occupancy(const Kernel& kernel, Device device) noexcept : kernel_{kernel}, device_{device} {}

  Kernel kernel_;
  Device device_;
};

}  // namespace cudag
