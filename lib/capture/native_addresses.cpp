#include "capture/native_addresses.hpp"

#include "capture/read_graph.hpp"
#include "capture/read_node.hpp"
#include "order/footprint.hpp"
#include "program/op_hash.hpp"

namespace cudag::detail {
namespace {

using AddressVisitor = std::function<void(std::uintptr_t)>;

void visit_words(std::span<const std::byte> bytes, const AddressVisitor& visit) {
  for (std::size_t at = 0; at + sizeof(std::uintptr_t) <= bytes.size(); at += sizeof(std::uintptr_t)) {
    if (const auto word = load<std::uintptr_t>(&bytes[at]); may_be_address(word)) visit(word);
  }
}

CUfunction visit_arguments(CUgraphNode node, int device, CapturedFunctions& functions,
                           const AddressVisitor& visit) {
  auto params = zeroed<CUDA_KERNEL_NODE_PARAMS>();
  cu::GraphKernelNodeGetParams(node, &params);
  if (params.kernelParams == nullptr) {
    visit_words(packed_arguments(params.extra), visit);
    return params.func;
  }
  if (params.func == nullptr) cu::KernelGetFunction(&params.func, params.kern);
  const std::span<const Parameter> parameters = as<Routine>(functions.of(params.func, device)).parameters;
  for (std::size_t i = 0; i < parameters.size(); ++i)
    visit_words({static_cast<const std::byte*>(params.kernelParams[i]), parameters[i].size}, visit);
  return params.func;
}

}  // namespace

std::uint64_t for_each_native_address(std::span<const CUgraphNode> nodes, int device,
                                      CapturedFunctions& functions, const AddressVisitor& visit) {
  std::uint64_t kernels = 0;
  for (CUgraphNode node : nodes) {
    CUgraphNodeType type{};
    cu::GraphNodeGetType(node, &type);
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) {
      kernels = mixed(kernels, address(visit_arguments(node, device, functions, visit)));
    } else if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
      auto fill = zeroed<CUDA_MEMSET_NODE_PARAMS>();
      cu::GraphMemsetNodeGetParams(node, &fill);
      visit(fill.dst);
    } else if (type == CU_GRAPH_NODE_TYPE_MEMCPY) {
      auto copy = zeroed<CUDA_MEMCPY3D>();
      cu::GraphMemcpyNodeGetParams(node, &copy);
      if (copy.dstMemoryType != CU_MEMORYTYPE_ARRAY)
        visit(copy.dstMemoryType == CU_MEMORYTYPE_HOST ? address(copy.dstHost) : copy.dstDevice);
      if (copy.srcMemoryType != CU_MEMORYTYPE_ARRAY)
        visit(copy.srcMemoryType == CU_MEMORYTYPE_HOST ? address(copy.srcHost) : copy.srcDevice);
    } else if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
      CUgraph child = nullptr;
      cu::GraphChildGraphNodeGetGraph(node, &child);
      for_each_native_address(nodes_of(child), device, functions, visit);
    }
  }
  return kernels;
}

}  // namespace cudag::detail
