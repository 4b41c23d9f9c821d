#pragma once

#include <bit>

#include "backends/cuda/transfer_kernel.hpp"
#include "batch/allowance.hpp"
#include "batch/kernel_chain.hpp"

namespace cudag::detail {

/// Queues kernels, fills and copies in a stream, in order, whether or not they ever repeat. It holds launches
/// back and sends them through reusable chains where it has measured that to be faster, and otherwise one by
/// one. It needs no recorder and no capture. The device must be current for all members.
class LaunchBatcher {
 public:
  struct Options {
    int device = 0;
    int priority = 0;  ///< That of the stream.
    bool transfer_kernels = true;
  };

  LaunchBatcher(CUstream stream, const Options& options, Allowance& allowance) noexcept
      : stream_{stream}, options_{options}, allowance_{allowance} {}

  /// `overlaps` lets a kernel start before the kernel before it ends. If this throws, earlier work is still
  /// held.
  void add(const Work& work, bool overlaps = false);

  /// Queues all that is held. Nothing is held afterwards, also if it throws.
  void flush();

  /// What a launch in the stream costs the host.
  [[nodiscard]] Seconds launch_time() const noexcept {
    return in_stream_.or_else(threshold::assumed_launch_time);
  }

 private:
  /// The chains of one length.
  struct Chains {
    std::vector<KernelChain> all;
    std::size_t turn = 0;
    LeastCost per_launch;
  };

  [[nodiscard]] bool fits_chain(const Work& kernel, const LoadedFunction& function) const noexcept;
  void hold(const CUDA_KERNEL_NODE_PARAMS& launch, bool overlaps);
  [[nodiscard]] bool send_in_chain(std::span<const HeldLaunch> launches);
  void send_one_by_one(std::span<const HeldLaunch> launches);

  CUstream stream_;
  Options options_;
  Allowance& allowance_;
  std::vector<HeldLaunch> held_;
  std::vector<std::byte> arguments_;
  KernelLaunch description_;
  TransferKernel transfer_;
  LeastCost in_stream_;
  std::array<Chains, std::bit_width(threshold::longest_chain)> chains_;  // By the logarithm of their length.
};

}  // namespace cudag::detail
