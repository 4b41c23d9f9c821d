#include "backends/cuda/direct_call.hpp"

#include <bit>

#include "backends/host/host_run.hpp"
#include "kernels/launch_attributes.hpp"
#include "support/exit.hpp"

namespace cudag::detail {
namespace {

void queue_copy(const CUDA_MEMCPY3D& copy, CUstream stream) {
  if (copy.Height * copy.Depth == 1)
    return cu::MemcpyAsync(copy.dstDevice, copy.srcDevice, copy.WidthInBytes, stream);
  cu::Memcpy3DAsync(&copy, stream);
}

void queue_fill(const CUDA_MEMSET_NODE_PARAMS_v2& fill, CUstream stream) {
  if (fill.elementSize == 1)
    return cu::MemsetD8Async(fill.dst, static_cast<unsigned char>(fill.value), fill.width, stream);
  if (fill.elementSize == 2)
    return cu::MemsetD16Async(fill.dst, static_cast<unsigned short>(fill.value), fill.width, stream);
  cu::MemsetD32Async(fill.dst, fill.value, fill.width, stream);
}

}  // namespace

void queue_kernel(const CUDA_KERNEL_NODE_PARAMS& launch, std::vector<cudaLaunchAttribute> attributes,
                  bool overlaps, CUstream stream) {
  if (overlaps) {
    cudaLaunchAttribute& attribute = attributes.emplace_back();
    attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attribute.val.programmaticStreamSerializationAllowed = 1;
  }
  static_assert(sizeof(cudaLaunchAttribute) == sizeof(CUlaunchAttribute));
  const CUlaunchConfig config{launch.gridDimX,
                              launch.gridDimY,
                              launch.gridDimZ,
                              launch.blockDimX,
                              launch.blockDimY,
                              launch.blockDimZ,
                              launch.sharedMemBytes,
                              stream,
                              reinterpret_cast<CUlaunchAttribute*>(attributes.data()),
                              static_cast<unsigned>(attributes.size())};
  cu::LaunchKernelEx(&config, launch.func, launch.kernelParams, launch.extra);
}

bool may_overlap_in_stream(const Work& kernel, const LoadedFunction& function) noexcept {
  // Nothing is known of the kernel before, which may write a `__constant__`.
  const LaunchConfig config = config_of(kernel);
  return config.programmatic && !config.cooperative && function.can_wait && !function.has_constants;
}

std::unique_ptr<HostCall> queue_directly(const Work& work, int device, CUstream stream,
                                         std::shared_ptr<FaultRoute> faults) {
  if (!has_work(work)) return nullptr;
  const NodeKind kind = work.op->kind;
  if (kind == NodeKind::kernel) {
    prepare_launch(work, device);
    const LoadedFunction& function = as<Function>(work.op->subject).on(device);
    KernelLaunch launch;
    queue_kernel(launch.describe(function, work), attributes_of(work), may_overlap_in_stream(work, function),
                 stream);
    return nullptr;
  }
  NodeParams params{std::move(faults)};
  const CUgraphNodeParams& node =
      kind == NodeKind::copy ? params.unstaged_copy(work, device) : params.describe(work, {device, false});
  const AwaitedWork awaited;
  if (node.type == CU_GRAPH_NODE_TYPE_KERNEL)
    queue_kernel(std::bit_cast<CUDA_KERNEL_NODE_PARAMS>(node.kernel), {}, false, stream);
  if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY) queue_copy(node.memcpy.copyParams, stream);
  if (node.type == CU_GRAPH_NODE_TYPE_MEMSET) queue_fill(node.memset, stream);
  if (node.type != CU_GRAPH_NODE_TYPE_HOST) return nullptr;
  if (kind == NodeKind::host) {
    cu::LaunchHostFunc(stream, node.host.fn, node.host.userData);
    return params.take_call();
  }
  // A fill of pageable memory is synchronous, like the driver's copy to pageable memory.
  cu::StreamSynchronize(stream);
  run_on_host(work);
  return nullptr;
}

}  // namespace cudag::detail
