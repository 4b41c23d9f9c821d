#pragma once

#include "backends/cuda/host_call.hpp"
#include "backends/cuda/transfer_kernel.hpp"

namespace cudag::detail {

/// Where a node is in the driver's graph.
struct Placement {
  int device = 0;
  bool in_body = false;  ///< The node is in the body of a loop or branch.
};

/// How a copy reaches pageable memory. The driver's own staging makes a launch wait for the device, and
/// faults after a per-node update. A host node therefore moves the bytes through pinned memory.
enum class Staging : unsigned char {
  none,
  before,  ///< The host node comes first.
  after,
  by_driver,  ///< The node copies a CUDA array, and is never updated.
};

/// Describes one node at a time to the driver, both for adding and for updating the node. A description
/// points into this object and into the work, and is valid until the next description.
class NodeParams {
 public:
  explicit NodeParams(std::shared_ptr<FaultRoute> faults) noexcept : faults_{std::move(faults)} {}

  /// Describes any node but an allocation, a free or a conditional. Throws if the device cannot run the work.
  CUgraphNodeParams& describe(const Work& work, Placement place);

  /// Describes a fill or a copy as one of cudag's kernels. `done` is as in `RowTransfer`.
  CUgraphNodeParams& transfer_kernel(const TransferOperands& operands, int device,
                                     Trigger trigger = Trigger::at_end, std::uint32_t* done = nullptr);
  /// Whether the kernel that `transfer_kernel` last described sets `done`.
  [[nodiscard]] bool signals() const noexcept { return transfer_.signals(); }

  /// Describes a copy that leaves the staging of pageable memory to the driver.
  CUgraphNodeParams& unstaged_copy(const Work& work, int device) {
    return copy_node(operand_on(device, work, target_site), operand_on(device, work, source_site), device);
  }

  CUgraphNodeParams& blank(CUgraphNodeType type) noexcept;
  CUgraphNodeParams& kernel(const CUDA_KERNEL_NODE_PARAMS& launch) noexcept;
  /// How the copy that was last described is staged.
  [[nodiscard]] Staging staging() const noexcept { return staging_; }

  /// Describes a host node that runs the last description's `HostCall`, or does nothing if there is none.
  CUgraphNodeParams& host_part() noexcept { return host(call_.get()); }
  CUgraphNodeParams& host(HostCall* call) noexcept;

  /// Hands over the `HostCall` of the last description. The caller must keep that object while the node can
  /// run.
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
