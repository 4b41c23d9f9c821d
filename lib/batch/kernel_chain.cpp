#include "batch/kernel_chain.hpp"

namespace cudag::detail {

KernelChain::KernelChain(std::span<const HeldLaunch> launches, const std::byte* arguments, int device)
    : device_{device}, graph_{make_graph(device)}, nodes_(launches.size()) {
  KernelLaunch description;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    cu::GraphAddKernelNode(&nodes_[i], graph_.get(), i == 0 ? nullptr : &nodes_[i - 1], i == 0 ? 0 : 1,
                           &launches[i].describe(description, arguments));
  }
  auto params = zeroed<CUDA_GRAPH_INSTANTIATE_PARAMS>();
  CUgraphExec exec = nullptr;
  cu::GraphInstantiateWithParams(&exec, graph_.get(), &params);
  exec_ = OwnedExec{exec, {device}};
}

bool KernelChain::set(std::span<const HeldLaunch> launches, const std::byte* arguments) {
  KernelLaunch description;
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const CUDA_KERNEL_NODE_PARAMS& params = launches[i].describe(description, arguments);
    if (cu::GraphExecKernelNodeSetParams.attempt(exec_.get(), nodes_[i], &params) != CUDA_SUCCESS)
      return false;
  }
  return true;
}

void KernelChain::launch(CUstream stream) const { launch_exec(exec_.get(), stream, device_); }

}  // namespace cudag::detail
