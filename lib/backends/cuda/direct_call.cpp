#include "backends/cuda/direct_call.hpp"

#include <bit>

#include "backends/host/host_run.hpp"
#include "kernels/launch_attributes.hpp"
#include "support/exit.hpp"

namespace cudag::detail {
namespace {

void queue_kernel(const CUDA_KERNEL_NODE_PARAMS_v3& launch, const Work& work, CUstream stream) {
  std::vector<CUlaunchAttribute> attributes;
  if (work.op->kind == NodeKind::kernel) {
    for (const cudaLaunchAttribute& attribute : attributes_of(work))
      attributes.push_back(std::bit_cast<CUlaunchAttribute>(attribute));
  }
  const CUlaunchConfig config{launch.gridDimX,       launch.gridDimY,
                              launch.gridDimZ,       launch.blockDimX,
                              launch.blockDimY,      launch.blockDimZ,
                              launch.sharedMemBytes, stream,
                              attributes.data(),     static_cast<unsigned>(attributes.size())};
  cu::LaunchKernelEx(&config, launch.func, launch.kernelParams, launch.extra);
}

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

std::unique_ptr<HostCall> queue_directly(const Work& work, int device, CUstream stream,
                                         std::shared_ptr<FaultRoute> faults) {
  if (!has_work(work)) return nullptr;
  NodeParams params{std::move(faults)};
  const NodeKind kind = work.op->kind;
  const CUgraphNodeParams& node =
      kind == NodeKind::copy ? params.unstaged_copy(work, device) : params.describe(work, {device, false});
  const AwaitedWork awaited;
  if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) queue_kernel(node.kernel, work, stream);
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
