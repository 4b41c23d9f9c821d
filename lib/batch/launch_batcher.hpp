#pragma once

#include "backends/cuda/transfer_kernel.hpp"
#include "batch/allowance.hpp"
#include "batch/chain_choice.hpp"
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
    /// Whether `flush` may instantiate. An instantiation can wait for the device.
    bool grows_in_flush = true;
    /// Whether the owner calls `forget_nodes` when a kernel's attributes change, and `drop_chains` before
    /// code is unloaded. Only then can a chain skip the nodes whose launch is unchanged.
    bool reports_kernel_changes = false;
  };

  /// How many launches have gone each way.
  struct Counts {
    std::size_t in_chains = 0;
    std::size_t chains = 0;
    std::size_t one_by_one = 0;
  };

  LaunchBatcher(const Options& options, Allowance& allowance) noexcept
      : options_{options}, allowance_{allowance} {}

  /// Holds `work`, or queues it after all that is held. `overlaps` allows a programmatic dependent launch. If
  /// this throws, earlier work may still be held, and the caller must call `flush` to queue it.
  void add(const Work& work, CUstream stream, bool overlaps = false);

  /// Holds a launch whose arguments are one block of bytes. The caller must call `flush` as soon as `held()`
  /// reaches `threshold::longest_chain`.
  void hold(const CUDA_KERNEL_NODE_PARAMS& launch, bool overlaps = false);
  /// Returns whether the kernel sets `done`, as in `TransferKernel::describe`.
  bool hold(const TransferOperands& transfer, std::uint32_t* done = nullptr) {
    hold(transfer_.describe(transfer, options_.device, Trigger::at_end, done));
    return transfer_.signals();
  }
  [[nodiscard]] std::size_t held() const noexcept { return held_.size(); }

  /// Queues all that is held. Nothing is held afterwards, also if it throws.
  void flush(CUstream stream);

  /// Instantiates a chain of kernels that do nothing, for later batches. The allowance does not pay for it.
  const KernelChain& add_chain(std::size_t length);
  /// Adds a chain that recent batches lacked, if the allowance covers it.
  void grow();

  /// Makes every chain set all its nodes again. Call this when the attributes of a kernel change.
  void forget_nodes() noexcept;
  /// Destroys the chains, which must not outlast the code of their kernels.
  void drop_chains() noexcept;

  /// What a launch in the stream costs the host.
  [[nodiscard]] Seconds launch_time() const noexcept {
    return in_stream_.or_else(threshold::assumed_launch_time);
  }
  [[nodiscard]] const Counts& counts() const noexcept { return counts_; }

 private:
  /// The chains of one length.
  struct Chains {
    std::vector<KernelChain> all;
    std::size_t launches = 0;
    LeastCost per_launch;
  };

  [[nodiscard]] bool fits_chain(const Work& kernel, const LoadedFunction& function) const noexcept;
  [[nodiscard]] BatchKey key_of(const LaunchBatch& batch) const noexcept;
  const KernelChain& add_chain(const LaunchBatch& batch);
  /// Sends the first launches of `rest`, and says how many.
  [[nodiscard]] std::size_t send_some(const LaunchBatch& rest, CUstream stream);
  [[nodiscard]] bool send_in_chain(const LaunchBatch& batch, CUstream stream);
  void send_one_by_one(const LaunchBatch& batch, CUstream stream);

  Options options_;
  Allowance& allowance_;
  std::vector<HeldLaunch> held_;
  std::vector<std::byte> arguments_;
  KernelLaunch description_;
  TransferKernel transfer_;
  LeastCost in_stream_;
  ChainChoice choice_;
  std::array<Chains, threshold::longest_chain + 1> chains_;  // By their length.
  Counts counts_;
};

}  // namespace cudag::detail
