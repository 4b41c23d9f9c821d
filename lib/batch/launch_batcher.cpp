#include "batch/launch_batcher.hpp"

#include <cudag/error.hpp>

#include "backends/cuda/direct_call.hpp"
#include "kernels/builtins.hpp"
#include "kernels/launch_attributes.hpp"
#include "program/op_hash.hpp"

namespace cudag::detail {

BatchKey LaunchBatcher::key_of(const LaunchBatch& batch) const noexcept {
  BatchKey key{batch.size(), batch.size(), 0};
  for (const HeldLaunch& launch : batch.launches) key.kernels = mixed(key.kernels, address(launch.function));
  key.contents = ~key.kernels;
  if (!options_.reports_kernel_changes) return key;
  for (const HeldLaunch& launch : batch.launches) key.contents = mixed(key.contents, launch.grid.volume());
  const std::byte* first = batch.arguments_of(0).data();
  const std::span<const std::byte> last = batch.arguments_of(batch.size() - 1);
  key.contents = with_bytes(key.contents, {first, last.data() + last.size()});
  return key;
}

bool LaunchBatcher::fits_chain(const Work& kernel, const LoadedFunction& function) const noexcept {
  // A per-node call changes none of a node's attributes.
  const LaunchConfig config = config_of(kernel);
  return config.cluster == Dim{} && !config.cooperative &&
         (config.priority == 0 || config.priority == options_.priority) &&
         function.required_cluster.volume() == 0 && NativeAttributes::of(*kernel.op) == nullptr;
}

void LaunchBatcher::add(const Work& work, CUstream stream, bool overlaps) {
  if (work.op->kind == NodeKind::empty || !has_work(work)) return;
  const int device = options_.device;
  const std::size_t before = held();
  if (work.op->kind == NodeKind::kernel) {
    prepare_launch(work, device);
    const LoadedFunction& function = as<Function>(work.op->subject).on(device);
    if (fits_chain(work, function))
      hold(description_.describe(function, work), overlaps || may_overlap_in_stream(work, function));
  } else if (options_.transfer_kernels && !held_.empty()) {
    const TransferOperands operands = transfer_operands(work, device);
    if (gain_as_kernel(operands, device) != KernelGain::never) hold(operands);
  }
  const bool is_held = held() > before;
  if (!is_held || held() == threshold::longest_chain) flush(stream);
  if (!is_held) queue_directly(work, device, stream, nullptr);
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
}

void LaunchBatcher::flush(CUstream stream) {
  const auto clear = [this] {
    held_.clear();
    arguments_.clear();
  };
  try {
    for (std::span<const HeldLaunch> rest = held_; !rest.empty();)
      rest = rest.subspan(send_some({rest, arguments_.data()}, stream));
  } catch (...) {
    clear();
    throw;
  }
  clear();
}

std::size_t LaunchBatcher::send_some(const LaunchBatch& rest, CUstream stream) {
  if (rest.size() >= threshold::shortest_chain && chains_.at(rest.size()).all.empty())
    choice_.note_missing(key_of(rest));
  if (const auto wanted = choice_.wanted();
      options_.grows_in_flush && wanted && *wanted <= rest.size() && allowance_.covers_exec_of(*wanted)) {
    Stopwatch watch;
    add_chain({rest.launches.first(*wanted), rest.arguments});
    allowance_.spend(watch.lap());
  }

  const std::size_t length = choice_.longest_up_to(rest.size());
  const LaunchBatch batch{rest.launches.first(length > 0 ? length : rest.size()), rest.arguments};
  if (length == 0 && rest.size() >= threshold::shortest_chain)
    allowance_.earn(launch_time() * rest.size() * threshold::chain_share);
  if (length == 0 || !send_in_chain(batch, stream)) send_one_by_one(batch, stream);
  return batch.size();
}

bool LaunchBatcher::send_in_chain(const LaunchBatch& batch, CUstream stream) {
  Chains& chains = chains_.at(batch.size());
  if (chains.per_launch.or_else({}) > launch_time()) {
    chains.per_launch.doubt();
    return false;
  }
  Stopwatch watch;
  KernelChain& chain = chains.all[choice_.choose(key_of(batch))];
  if (!options_.reports_kernel_changes) chain.forget_nodes();
  if (!chain.set(batch)) return false;
  try {
    chain.launch(stream);
  } catch (const Error&) {
    return false;  // A first launch may find no memory for the graph, and plain launches need none.
  }
  const Seconds taken = watch.lap();
  // The first launches of a chain find the processor's caches cold.
  if (++chains.launches > 2 * threshold::chains_in_turn) chains.per_launch.add(taken / batch.size());
  allowance_.earn_saving(std::max(launch_time() * batch.size() - taken, Seconds{}));
  counts_.in_chains += batch.size();
  ++counts_.chains;
  return true;
}

void LaunchBatcher::send_one_by_one(const LaunchBatch& batch, CUstream stream) {
  Stopwatch watch;
  for (std::size_t i = 0; i < batch.size(); ++i)
    queue_kernel(batch.describe(i, description_), {}, batch.launches[i].overlaps, stream);
  in_stream_.add(watch.lap() / batch.size());
  counts_.one_by_one += batch.size();
}

const KernelChain& LaunchBatcher::add_chain(const LaunchBatch& batch) {
  std::vector<KernelChain>& all = chains_.at(batch.size()).all;
  all.emplace_back(batch, options_.device);
  choice_.add(batch.size());
  return all.back();
}

const KernelChain& LaunchBatcher::add_chain(std::size_t length) {
  const std::vector<HeldLaunch> idle(length, {builtins_on(options_.device).pass_on, 1, 1, 0, 0, 0, false});
  return add_chain({idle, nullptr});
}

void LaunchBatcher::grow() {
  const std::optional<std::size_t> wanted = choice_.wanted();
  if (!wanted || !allowance_.covers_exec_of(*wanted)) return;
  Stopwatch watch;
  try {
    add_chain(*wanted);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): with no memory to spare, the other chains serve.
  }
  allowance_.spend(watch.lap());
}

void LaunchBatcher::forget_nodes() noexcept {
  for (Chains& chains : chains_) std::ranges::for_each(chains.all, &KernelChain::forget_nodes);
}

void LaunchBatcher::drop_chains() noexcept {
  chains_ = {};
  choice_ = {};
}

}  // namespace cudag::detail
