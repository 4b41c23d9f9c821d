#pragma once

#include <span>
#include <vector>

#include "backends/cuda/kernel_launch.hpp"
#include "driver/owned_graph.hpp"

namespace cudag::detail {

/// A launch without attributes, whose arguments are in a block of bytes that it does not own.
struct HeldLaunch {
  CUfunction function;
  Dim grid;
  Dim block;
  unsigned shared_bytes;
  std::uint32_t first_byte;
  std::uint32_t bytes;
  bool overlaps;  ///< In a stream, it is a programmatic dependent launch.

  const CUDA_KERNEL_NODE_PARAMS& describe(KernelLaunch& launch, const std::byte* arguments) const noexcept {
    return launch.describe(function, {grid, block, shared_bytes}, arguments + first_byte, bytes);
  }
};

/// An exec of kernel nodes in a chain. A per-node call can change a node's kernel, so it runs any launches of
/// its length. The device must be current for all members.
class KernelChain {
 public:
  /// The chain is ready to run `launches`.
  KernelChain(std::span<const HeldLaunch> launches, const std::byte* arguments, int device);

  /// Returns false if the driver refuses one, as it does a kernel with dynamic parallelism in the place of
  /// another.
  [[nodiscard]] bool set(std::span<const HeldLaunch> launches, const std::byte* arguments);
  void launch(CUstream stream) const;

 private:
  int device_;
  OwnedGraph graph_;
  std::vector<CUgraphNode> nodes_;
  OwnedExec exec_;
};

}  // namespace cudag::detail
