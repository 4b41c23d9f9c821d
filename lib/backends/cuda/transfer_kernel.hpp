#pragma once

#include "backends/cuda/kernel_launch.hpp"
#include "backends/cuda/operands.hpp"
#include "lower/passes.hpp"

// Fills and copies that run as cudag's own kernels.

namespace cudag::detail {

/// The operands of a fill or a copy.
struct TransferOperands {
  DeviceOperand dst;
  std::optional<DeviceOperand> src;  ///< A fill has none.
  std::span<const std::byte> value;  ///< A copy has none.
  bool may_be_polled = true;         ///< The host may look at the destination without waiting for the stream.
};

/// The operands of `work`, which is a fill or a copy. `device` must be current.
TransferOperands transfer_operands(const Work& work, int device);

/// Whether a kernel on `device` does to these operands just what the driver's node would. The device must be
/// current.
bool can_run_as_kernel(const TransferOperands& operands, int device);

/// Gives `KernelGain::never` unless `can_run_as_kernel`, and for managed memory.
KernelGain gain_as_kernel(const TransferOperands& operands, int device);

/// Sets the priority of a transfer kernel's node, and returns the number of driver calls made.
std::size_t set_priority(CUgraphNode kernel, int priority);

/// Builds the driver's description of a transfer kernel. A description points into this object, and is valid
/// until the next description.
class TransferKernel {
 public:
  /// `done` is as in `RowTransfer`.
  const CUDA_KERNEL_NODE_PARAMS& describe(const TransferOperands& operands, int device,
                                          Trigger trigger = Trigger::at_end, std::uint32_t* done = nullptr);

  /// Whether the last description sets `done`, which only a small transfer can.
  [[nodiscard]] bool signals() const noexcept { return signals_; }

 private:
  KernelLaunch launch_;
  std::vector<std::byte> arguments_;
  bool signals_ = false;
};

}  // namespace cudag::detail
