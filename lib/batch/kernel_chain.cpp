#include "batch/kernel_chain.hpp"

#include <algorithm>

namespace cudag::detail {

bool KernelChain::Node::runs(const LaunchBatch& batch, std::size_t i) const noexcept {
  const HeldLaunch& other = batch.launches[i];
  return launch.function == other.function && launch.grid == other.grid && launch.block == other.block &&
         launch.shared_bytes == other.shared_bytes && launch.bytes == other.bytes &&
         (launch.bytes == 0 ||
          std::memcmp(arguments.data(), batch.arguments_of(i).data(), launch.bytes) == 0);
}

void KernelChain::Node::take(const LaunchBatch& batch, std::size_t i) {
  const std::span<const std::byte> bytes = batch.arguments_of(i);
  arguments.assign(bytes.begin(), bytes.end());
  launch = batch.launches[i];
}

KernelChain::KernelChain(const LaunchBatch& batch, int device)
    : device_{device}, graph_{make_graph(device)}, nodes_(batch.size()) {
  KernelLaunch description;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    cu::GraphAddKernelNode(&nodes_[i].handle, graph_.get(), i == 0 ? nullptr : &nodes_[i - 1].handle,
                           i == 0 ? 0 : 1, &batch.describe(i, description));
    nodes_[i].take(batch, i);
  }
  auto params = zeroed<CUDA_GRAPH_INSTANTIATE_PARAMS>();
  CUgraphExec exec = nullptr;
  cu::GraphInstantiateWithParams(&exec, graph_.get(), &params);
  exec_ = OwnedExec{exec, {device}};
}

bool KernelChain::set(const LaunchBatch& batch) {
  KernelLaunch description;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    Node& node = nodes_[i];
    if (node.runs(batch, i)) continue;
    node.launch.function = nullptr;
    if (cu::GraphExecKernelNodeSetParams.attempt(exec_.get(), node.handle, &batch.describe(i, description)) !=
        CUDA_SUCCESS)
      return false;
    node.take(batch, i);
  }
  return true;
}

void KernelChain::launch(CUstream stream) const { launch_exec(exec_.get(), stream, device_); }

void KernelChain::forget_nodes() noexcept {
  for (Node& node : nodes_) node.launch.function = nullptr;
}

}  // namespace cudag::detail
