#pragma once

#include "backends/cuda/host_call.hpp"
#include "backends/cuda/transfer_kernel.hpp"

namespace cudag::detail {

/// Where a node is in the driver's graph.
struct Placement {
  int device = 0;
  bool in_body = false;  ///< Of a loop or branch.
};

/// How a copy reaches pageable memory. The driver's own way makes a launch wait for the device, and
/// faults after a per-node call. So a host node moves the bytes through pinned memory.
enum class Staging : unsigned char {
  none,
  before,  ///< The host node comes first.
  after,
  by_driver,  ///< It copies a CUDA array, and is never set.
};

/// Describes one node at a time to the driver, both for adding it and for setting it. A description
/// points into this object and into the work, and holds until the next.
class NodeParams {
 public:
  explicit NodeParams(std::shared_ptr<FaultRoute> faults) noexcept : faults_{std::move(faults)} {}

  /// Any kind but those that make or use up a symbol. Throws if the device cannot run it.
  CUgraphNodeParams& describe(const Work& work, Placement place);

  /// A fill or a copy as one of cudag's kernels. `done` is as in `RowTransfer`.
  CUgraphNodeParams& transfer_kernel(const TransferOperands& operands, int device,
                                     Trigger trigger = Trigger::at_end, std::uint32_t* done = nullptr);
  /// Of the last description, which was by `transfer_kernel`.
  [[nodiscard]] bool signals() const noexcept { return transfer_.signals(); }

  /// A copy that leaves any pageable memory to the driver.
  CUgraphNodeParams& unstaged_copy(const Work& work, int device) {
    return copy_node(operand_on(device, work, target_site), operand_on(device, work, source_site), device);
  }

  CUgraphNodeParams& blank(CUgraphNodeType type) noexcept;
  CUgraphNodeParams& kernel(const CUDA_KERNEL_NODE_PARAMS& launch) noexcept;
  /// Of the last description, which was of a copy.
  [[nodiscard]] Staging staging() const noexcept { return staging_; }

  /// A host node that makes the last description's call, or does nothing.
  CUgraphNodeParams& host_part() noexcept { return host(call_.get()); }
  CUgraphNodeParams& host(HostCall* call) noexcept;

  /// What the last description of a host node points to. Its taker keeps it while the node can run.
  [[nodiscard]] std::unique_ptr<HostCall> take_call() noexcept { return std::move(call_); }

  KernelLaunch launch;

 private:
  CUgraphNodeParams& copy(const Work& work, Placement place);
  CUgraphNodeParams& copy_node(const DeviceOperand& dst, const DeviceOperand& src, int device);
  CUgraphNodeParams& fill(const Work& work, Placement place);
  CUgraphNodeParams& on_host(const Work& work);
  CUgraphNodeParams& memory_operation(const Work& work, int device);

  std::shared_ptr<FaultRoute> faults_;
  CUgraphNodeParams params_{};
  CUgraphNodeParams host_params_{};
  Staging staging_ = Staging::none;
  CUstreamBatchMemOpParams operation_{};
  TransferKernel transfer_;
  std::unique_ptr<HostCall> call_;
};

}  // namespace cudag::detail
