#include "auto/known_kernels.hpp"

#include <algorithm>
#include <cudag/device.hpp>

#include "auto/silent_kernels.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {

void KnownKernels::note_accepted(const RuntimeLaunch& launch) {
  if (launch.config.numAttrs > 0) return;
  Kernel& kernel = kernels_[launch.kernel];
  if (std::exchange(kernel.attributes_version, attributes_version_) != attributes_version_ ||
      kernel.accepted.size() == threshold::most_accepted_configs) {
    kernel.accepted.clear();
    kernel.has_clusters.reset();
  }
  const Dim block = launch.config.blockDim;
  const auto known = std::ranges::find(kernel.accepted, block, &Kernel::Accepted::block);
  if (known == kernel.accepted.end())
    return kernel.accepted.push_back({block, launch.config.dynamicSmemBytes});
  known->shared_bytes = std::max(known->shared_bytes, launch.config.dynamicSmemBytes);
}

[[gnu::hot]] KnownKernels::Kernel* KnownKernels::find(const RuntimeLaunch& launch) {
  const auto found = kernels_.find(launch.kernel);
  if (found == kernels_.end() || !is_valid_grid(launch.config.gridDim)) return nullptr;
  Kernel& kernel = found->second;
  const auto known =
      std::ranges::find(kernel.accepted, Dim{launch.config.blockDim}, &Kernel::Accepted::block);
  if (kernel.attributes_version != attributes_version_ || known == kernel.accepted.end() ||
      launch.config.dynamicSmemBytes > known->shared_bytes)
    return nullptr;

  if (kernel.function == nullptr) {
    CUfunction function = function_of(launch);
    if (function == nullptr) return nullptr;
    kernel.layout = parameters_of(function);
    const char* name = nullptr;
    cu::FuncGetName(&name, function);
    kernel.is_silent = is_silent_kernel(name);
    kernel.function = function;
  }
  if (!kernel.has_clusters) {
    kernel.has_clusters = Device{device_}.compute_capability().major >= 9 &&
                          (required_cluster_of(kernel.function, device_).volume() != 0 ||
                           attribute_of(kernel.function, CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET) != 0);
  }
  return *kernel.has_clusters ? nullptr : &kernel;
}

[[gnu::hot]] const CUDA_KERNEL_NODE_PARAMS* KnownKernels::describe(const Kernel& kernel,
                                                                   const RuntimeLaunch& launch) {
  arguments_.assign(end_of(kernel.layout), {});
  if (!pack_arguments(launch, kernel.layout, arguments_.data())) return nullptr;
  const cudaLaunchConfig_t& config = launch.config;
  return &description_.describe(kernel.function, {config.gridDim, config.blockDim, config.dynamicSmemBytes},
                                arguments_.data(), arguments_.size());
}

}  // namespace cudag::detail
