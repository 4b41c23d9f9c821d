#include "backends/capture/survey.hpp"

#include <algorithm>
#include <cudag/device.hpp>

#include "backends/capture/read_graph.hpp"
#include "memory/memory.hpp"

namespace cudag::detail {

void Survey::take(CUgraph graph, int device) {
  outline.clear();
  pageable.clear();
  outliving.clear();
  freed_.clear();
  allocated_.clear();
  unknown_.clear();
  host_work = pageable_source = false;
  readable = true;
  obstacle = nullptr;
  add(graph, nodes, Device{device}.compute_capability().major >= 9);
  // An address may be allocated again after it has been freed.
  for (const CUdeviceptr freed : freed_) {
    if (const auto found = std::ranges::find(outliving, freed); found != outliving.end())
      outliving.erase(found);
  }
  copies_nowhere = !std::ranges::all_of(unknown_, [this](CUdeviceptr at) { return is_allocated_here(at); });
  if (!outliving.empty()) obstacle = "the captured work leaves memory allocated";
  outline.push_back(obstacle != nullptr ? 1 : 0);
}

bool Survey::is_allocated_here(CUdeviceptr at) const noexcept {
  return std::ranges::any_of(allocated_, [at](const auto& range) { return at - range.first < range.second; });
}

void Survey::add(CUgraph graph, std::vector<CUgraphNode>& its_nodes, bool clusters) {
  its_nodes = nodes_of(graph);
  std::size_t edges = 0;
  cu::GraphGetEdges(graph, nullptr, nullptr, nullptr, &edges);
  outline.insert(outline.end(),
                 {static_cast<std::uint32_t>(its_nodes.size()), static_cast<std::uint32_t>(edges)});
  bool order_matters = false;
  for (std::uint32_t i = 0; i < its_nodes.size(); ++i) {
    CUgraphNodeType type{};
    cu::GraphNodeGetType(its_nodes[i], &type);
    CUlaunchAttributeValue value{};
    if (type == CU_GRAPH_NODE_TYPE_KERNEL && clusters)
      cu::GraphKernelNodeGetAttribute(its_nodes[i], CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &value);
    if (type != CU_GRAPH_NODE_TYPE_KERNEL) {
      outline.insert(outline.end(), {i, static_cast<std::uint32_t>(type)});
      add_other(its_nodes[i], type, clusters);
      order_matters = order_matters || type == CU_GRAPH_NODE_TYPE_GRAPH;
    } else if (value.clusterDim.x != 0) {
      // The whole update reports success for a new cluster size, or none, and may keep the old one.
      outline.insert(outline.end(),
                     {i, UINT32_MAX, value.clusterDim.x, value.clusterDim.y, value.clusterDim.z});
      order_matters = true;
    }
  }
  // The driver pairs nodes by their edges, and the outline by their positions.
  if (!order_matters) return;
  for (const NativeEdge& edge : edges_of(graph, its_nodes))
    outline.insert(outline.end(), {edge.from, edge.to});
}

void Survey::add_other(CUgraphNode node, CUgraphNodeType type, bool clusters) {
  host_work = host_work || type == CU_GRAPH_NODE_TYPE_HOST;
  // A body could hide a change of cluster size.
  if (type == CU_GRAPH_NODE_TYPE_CONDITIONAL) obstacle = "the captured work has a loop or a branch";
  if (type == CU_GRAPH_NODE_TYPE_MEM_FREE) cu::GraphMemFreeNodeGetParams(node, &freed_.emplace_back());
  if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    auto allocation = zeroed<CUDA_MEM_ALLOC_NODE_PARAMS>();
    cu::GraphMemAllocNodeGetParams(node, &allocation);
    outliving.push_back(allocation.dptr);
    allocated_.emplace_back(allocation.dptr, allocation.bytesize);
  }
  readable = readable && (type <= CU_GRAPH_NODE_TYPE_HOST || type == CU_GRAPH_NODE_TYPE_EMPTY);
  if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
    CUgraph child = nullptr;
    std::vector<CUgraphNode> inner;
    cu::GraphChildGraphNodeGetGraph(node, &child);
    add(child, inner, clusters);
  }
  if (type != CU_GRAPH_NODE_TYPE_MEMCPY) return;
  auto copy = zeroed<CUDA_MEMCPY3D>();
  cu::GraphMemcpyNodeGetParams(node, &copy);
  const auto note = [&](CUmemorytype memory, const void* host, CUdeviceptr device) {
    const CUdeviceptr start = memory == CU_MEMORYTYPE_HOST ? address(host) : device;
    if (memory != CU_MEMORYTYPE_ARRAY && allocation_id(pointer(start)) != 0) return;
    readable = false;
    if (memory == CU_MEMORYTYPE_ARRAY || is_allocated_here(start)) return;
    (is_host_memory(pointer(start)) ? pageable : unknown_).push_back(start);
  };
  note(copy.dstMemoryType, copy.dstHost, copy.dstDevice);
  const std::size_t before = pageable.size();
  note(copy.srcMemoryType, copy.srcHost, copy.srcDevice);
  pageable_source = pageable_source || pageable.size() > before;
  // An exec cannot set a pitched copy, and would be instantiated at each change.
  readable = readable && copy.Height * copy.Depth <= 1;
}

}  // namespace cudag::detail
