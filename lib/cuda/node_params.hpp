#pragma once

#include "cuda/host_call.hpp"
#include "cuda/kernel_launch.hpp"

namespace cudag::detail {

/// Where a node is in the driver's graph.
struct Placement {
  int device = 0;
  bool in_body = false;  ///< Of a loop or branch.
};

/// Describes one node at a time to the driver, both for adding it and for setting it. A description
/// points into this object and into the work, and holds until the next.
class NodeParams {
 public:
  explicit NodeParams(std::shared_ptr<FaultRoute> faults) noexcept : faults_{std::move(faults)} {}

  /// Any kind but those that make or use up a symbol. Throws if the device cannot run it.
  CUgraphNodeParams& describe(const Work& work, Placement place);

  CUgraphNodeParams& blank(CUgraphNodeType type) noexcept;
  CUgraphNodeParams& kernel(const CUDA_KERNEL_NODE_PARAMS& launch) noexcept;
  CUgraphNodeParams& host(HostCall* call) noexcept;

  /// What the last description of a host node points to. Its taker keeps it while the node can run.
  [[nodiscard]] std::unique_ptr<HostCall> take_call() noexcept { return std::move(call_); }

  KernelLaunch launch;

 private:
  CUgraphNodeParams& copy(const Work& work, Placement place);
  CUgraphNodeParams& fill(const Work& work, Placement place);
  CUgraphNodeParams& fill_kernel(const Work& work, int device);
  CUgraphNodeParams& on_host(const Work& work);
  CUgraphNodeParams& memory_operation(const Work& work, int device);

  std::shared_ptr<FaultRoute> faults_;
  CUgraphNodeParams params_{};
  CUstreamBatchMemOpParams operation_{};
  std::vector<std::byte> arguments_;
  std::unique_ptr<HostCall> call_;
};

}  // namespace cudag::detail
