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
  bool overlaps;  ///< Asks for a programmatic dependent launch when sent one by one. A chain ignores this.
};

/// Consecutive launches, and the block that has their arguments.
struct LaunchBatch {
  [[nodiscard]] std::size_t size() const noexcept { return launches.size(); }

  [[nodiscard]] std::span<const std::byte> arguments_of(std::size_t i) const noexcept {
    return {arguments + launches[i].first_byte, launches[i].bytes};
  }

  const CUDA_KERNEL_NODE_PARAMS& describe(std::size_t i, KernelLaunch& description) const noexcept {
    const HeldLaunch& launch = launches[i];
    return description.describe(launch.function, {launch.grid, launch.block, launch.shared_bytes},
                                arguments + launch.first_byte, launch.bytes);
  }

  std::span<const HeldLaunch> launches;
  const std::byte* arguments = nullptr;
};

/// An exec of kernel nodes in a chain. A per-node call can change a node's kernel, so it runs any batch of
/// its length. The device must be current for all members.
class KernelChain {
 public:
  /// The chain is ready to run `batch`.
  KernelChain(const LaunchBatch& batch, int device);

  /// Sets the nodes that differ from `batch`. Returns false if the driver refuses one, as it does a kernel
  /// with dynamic parallelism in the place of another.
  [[nodiscard]] bool set(const LaunchBatch& batch);
  void launch(CUstream stream) const;
  /// Does ahead of time what makes the first launch slow.
  void upload(CUstream stream) const { upload_exec(exec_.get(), stream); }

  /// Makes the next `set` send every node, since a node takes its kernel's attributes when it is set.
  void forget_nodes() noexcept;

 private:
  struct Node {
    [[nodiscard]] bool runs(const LaunchBatch& batch, std::size_t i) const noexcept;
    void take(const LaunchBatch& batch, std::size_t i);

    CUgraphNode handle = nullptr;
    HeldLaunch launch{};
    std::vector<std::byte> arguments;
  };

  int device_;
  OwnedGraph graph_;
  std::vector<Node> nodes_;
  OwnedExec exec_;
};

}  // namespace cudag::detail
