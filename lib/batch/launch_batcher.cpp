#include "batch/launch_batcher.hpp"

#include "backends/cuda/direct_call.hpp"
#include "kernels/launch_attributes.hpp"

namespace cudag::detail {

bool LaunchBatcher::fits_chain(const Work& kernel, const LoadedFunction& function) const noexcept {
  // A per-node call changes none of a node's attributes.
  const LaunchConfig config = config_of(kernel);
  return config.cluster == Dim{} && !config.cooperative &&
         (config.priority == 0 || config.priority == options_.priority) &&
         function.required_cluster.volume() == 0 && NativeAttributes::of(*kernel.op) == nullptr;
}

void LaunchBatcher::add(const Work& work, bool overlaps) {
  if (work.op->kind == NodeKind::empty || !has_work(work)) return;
  const int device = options_.device;
  if (work.op->kind == NodeKind::kernel) {
    prepare_launch(work, device);
    const LoadedFunction& function = as<Function>(work.op->subject).on(device);
    if (fits_chain(work, function))
      return hold(description_.describe(function, work), overlaps || may_overlap_in_stream(work, function));
  } else if (options_.transfer_kernels && !held_.empty()) {
    const TransferOperands operands = transfer_operands(work, device);
    if (gain_as_kernel(operands, device) != KernelGain::never)
      return hold(transfer_.describe(operands, device), false);
  }
  flush();
  queue_directly(work, device, stream_, nullptr);
}

void LaunchBatcher::hold(const CUDA_KERNEL_NODE_PARAMS& launch, bool overlaps) {
  const std::span<const std::byte> arguments = KernelLaunch::arguments_of(launch);
  const auto first = static_cast<std::uint32_t>(arguments_.size());
  arguments_.insert(arguments_.end(), arguments.begin(), arguments.end());
  held_.push_back({launch.func,
                   {launch.gridDimX, launch.gridDimY, launch.gridDimZ},
                   {launch.blockDimX, launch.blockDimY, launch.blockDimZ},
                   launch.sharedMemBytes,
                   first,
                   static_cast<std::uint32_t>(arguments.size()),
                   overlaps});
  if (held_.size() == threshold::longest_chain) flush();
}

void LaunchBatcher::flush() {
  const auto clear = [this] {
    held_.clear();
    arguments_.clear();
  };
  try {
    for (std::span<const HeldLaunch> rest = held_; !rest.empty();) {
      const bool is_short = rest.size() < threshold::shortest_chain;
      const std::span<const HeldLaunch> batch =
          rest.first(is_short ? rest.size() : std::bit_floor(rest.size()));
      if (is_short || !send_in_chain(batch)) send_one_by_one(batch);
      rest = rest.subspan(batch.size());
    }
  } catch (...) {
    clear();
    throw;
  }
  clear();
}

bool LaunchBatcher::send_in_chain(std::span<const HeldLaunch> launches) {
  Chains& chains = chains_.at(static_cast<std::size_t>(std::countr_zero(launches.size())));
  if (chains.per_launch.or_else({}) > launch_time()) return false;
  const Seconds in_stream = launch_time() * launches.size();
  Stopwatch watch;
  const std::size_t most = launches.size() == threshold::longest_chain ? threshold::chains_in_turn : 1;
  if (chains.all.size() < most && allowance_.covers_exec_of(launches.size())) {
    chains.all.emplace_back(launches, arguments_.data(), options_.device).launch(stream_);
    allowance_.earn_saving(in_stream - watch.lap());
    return true;
  }
  if (chains.all.empty()) {
    allowance_.earn(in_stream * threshold::chain_share);
    return false;
  }
  KernelChain& chain = chains.all[++chains.turn % chains.all.size()];
  if (!chain.set(launches, arguments_.data())) return false;
  chain.launch(stream_);
  const Seconds taken = watch.lap();
  // The first turns of a chain find the processor's caches cold.
  if (chains.turn > 2 * threshold::chains_in_turn) chains.per_launch.add(taken / launches.size());
  allowance_.earn_saving(std::max(in_stream - taken, Seconds{}));
  return true;
}

void LaunchBatcher::send_one_by_one(std::span<const HeldLaunch> launches) {
  Stopwatch watch;
  for (const HeldLaunch& launch : launches)
    queue_kernel(launch.describe(description_, arguments_.data()), {}, launch.overlaps, stream_);
  in_stream_.add(watch.lap() / launches.size());
}

}  // namespace cudag::detail
