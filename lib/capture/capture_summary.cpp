#include "capture/capture_summary.hpp"

#include <algorithm>
#include <cudag/device.hpp>

#include "capture/read_graph.hpp"
#include "memory/memory.hpp"

namespace cudag::detail {

namespace {

// The kinds of an operand: the values of `Memory::Type`, and two more.
constexpr auto in_pageable_memory = static_cast<std::uint32_t>(Memory::Type::pageable);
constexpr std::uint32_t in_array = 4;
constexpr std::uint32_t in_graph_memory = 5;

std::uint32_t kind_of_memory(CUdeviceptr at) {
  return static_cast<std::uint32_t>(memory_type_of(pointer(at)));
}

}  // namespace

void CaptureSummary::take(CUgraph graph, int device) {
  device_ = device;
  outline.clear();
  transfers.clear();
  kernels = 0;
  frees_others = false;
  has_host_copies = has_memory_nodes = allocates_elsewhere = false;
  pageable_sources.clear();
  pageable_targets.clear();
  operand_kinds_.clear();
  outliving.clear();
  freed_.clear();
  allocated_.clear();
  unknown_.clear();
  first_host_node_ = SIZE_MAX;
  records_events = waits_for_events = false;
  readable = true;
  obstacle = nullptr;
  add(graph, nodes, Device{device}.compute_capability().major);
  // An address may be allocated again after it has been freed.
  for (const CUdeviceptr freed : freed_) {
    if (const auto found = std::ranges::find(outliving, freed); found != outliving.end())
      outliving.erase(found);
    else
      frees_others = true;
  }
  copies_nowhere = !std::ranges::all_of(unknown_, [this](CUdeviceptr at) { return is_allocated_here(at); });
  if (!outliving.empty()) obstacle = "the captured work leaves memory allocated";
  outline.push_back(obstacle != nullptr ? 1 : 0);
}

bool CaptureSummary::may_write(ByteRange bytes, std::size_t count) const noexcept {
  return first_host_node_ < count || std::ranges::any_of(
                                         pageable_targets,
                                         [&](const PageableTarget& target) {
                                           return target.node < count && target.bytes.overlaps(bytes);
                                         });
}

bool CaptureSummary::is_allocated_here(CUdeviceptr at) const noexcept {
  return std::ranges::any_of(allocated_, [at](const auto& range) { return at - range.first < range.second; });
}

void CaptureSummary::add(CUgraph graph, std::vector<CUgraphNode>& its_nodes, int architecture) {
  its_nodes = nodes_of(graph);
  std::size_t edges = 0;
  cu::GraphGetEdges(graph, nullptr, nullptr, nullptr, &edges);
  outline.insert(outline.end(),
                 {static_cast<std::uint32_t>(its_nodes.size()), static_cast<std::uint32_t>(edges)});
  bool order_matters = false;
  for (std::uint32_t i = 0; i < its_nodes.size(); ++i) {
    in_child_ = &its_nodes != &nodes;
    if (!in_child_) present_node_ = i;
    CUgraphNodeType type{};
    cu::GraphNodeGetType(its_nodes[i], &type);
    kernels += type == CU_GRAPH_NODE_TYPE_KERNEL ? 1 : 0;
    CUlaunchAttributeValue value{};
    if (type == CU_GRAPH_NODE_TYPE_KERNEL && architecture >= 9)
      cu::GraphKernelNodeGetAttribute(its_nodes[i], CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &value);
    if (type != CU_GRAPH_NODE_TYPE_KERNEL) {
      outline.insert(outline.end(), {i, static_cast<std::uint32_t>(type)});
      add_other(its_nodes[i], type, architecture);
      order_matters = order_matters || type == CU_GRAPH_NODE_TYPE_GRAPH;
    } else if (value.clusterDim.x != 0) {
      // `cuGraphExecUpdate` reports success when a cluster size changes or is dropped, but may keep
      // the old size.
      outline.insert(outline.end(),
                     {i, UINT32_MAX, value.clusterDim.x, value.clusterDim.y, value.clusterDim.z});
      if (architecture >= 10) {
        cu::GraphKernelNodeGetAttribute(its_nodes[i], CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION,
                                        &value);
        const auto [x, y, z] = value.preferredClusterDim;
        outline.insert(outline.end(), {x, y, z});
      }
      order_matters = true;
    }
  }
  // The driver pairs nodes by their edges, and the outline lists them by position. Where a different pairing
  // would matter, the outline includes the edges too.
  if (!order_matters && operand_kinds_.size() < 2) return;
  for (const NativeEdge& edge : edges_of(its_nodes)) outline.insert(outline.end(), {edge.from, edge.to});
}

void CaptureSummary::add_other(CUgraphNode node, CUgraphNodeType type, int architecture) {
  if (type == CU_GRAPH_NODE_TYPE_HOST) first_host_node_ = std::min(first_host_node_, present_node_);
  if (!in_child_ && (type == CU_GRAPH_NODE_TYPE_MEMSET || type == CU_GRAPH_NODE_TYPE_MEMCPY))
    transfers.push_back(static_cast<std::uint32_t>(present_node_));
  has_memory_nodes =
      has_memory_nodes || type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE;
  records_events = records_events || type == CU_GRAPH_NODE_TYPE_EVENT_RECORD;
  waits_for_events = waits_for_events || type == CU_GRAPH_NODE_TYPE_WAIT_EVENT;
  // A body could hide a change of cluster size.
  if (type == CU_GRAPH_NODE_TYPE_CONDITIONAL) obstacle = "the captured work has a loop or a branch";
  if (type == CU_GRAPH_NODE_TYPE_MEM_FREE) cu::GraphMemFreeNodeGetParams(node, &freed_.emplace_back());
  if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    auto allocation = zeroed<CUDA_MEM_ALLOC_NODE_PARAMS>();
    cu::GraphMemAllocNodeGetParams(node, &allocation);
    const CUmemLocation pool = allocation.poolProps.location;
    allocates_elsewhere =
        allocates_elsewhere || pool.type != CU_MEM_LOCATION_TYPE_DEVICE || pool.id != device_;
    outliving.push_back(allocation.dptr);
    allocated_.emplace_back(allocation.dptr, allocation.bytesize);
  }
  readable = readable && (type <= CU_GRAPH_NODE_TYPE_HOST || type == CU_GRAPH_NODE_TYPE_EMPTY);
  if (type == CU_GRAPH_NODE_TYPE_GRAPH) {
    CUgraph child = nullptr;
    std::vector<CUgraphNode> inner;
    cu::GraphChildGraphNodeGetGraph(node, &child);
    add(child, inner, architecture);
  }
  if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
    auto fill = zeroed<CUDA_MEMSET_NODE_PARAMS>();
    cu::GraphMemsetNodeGetParams(node, &fill);
    add_operand_kinds(is_allocated_here(fill.dst) ? in_graph_memory : kind_of_memory(fill.dst));
  }
  if (type == CU_GRAPH_NODE_TYPE_MEMCPY) add_copy(node);
}

/// Adds memory kinds to the outline, because `cuGraphExecUpdate` accepts an operand of another kind of memory
/// and the launch may then fault the device.
void CaptureSummary::add_operand_kinds(std::uint32_t kinds) {
  outline.push_back(kinds);
  if (std::ranges::count(operand_kinds_, kinds) == 0) operand_kinds_.push_back(kinds);
}

void CaptureSummary::add_copy(CUgraphNode node) {
  auto copy = zeroed<CUDA_MEMCPY3D>();
  cu::GraphMemcpyNodeGetParams(node, &copy);
  const auto start_of = [](CUmemorytype memory, const void* host, CUdeviceptr device) {
    return memory == CU_MEMORYTYPE_HOST ? address(host) : device;
  };
  const auto kind_of = [&](CUmemorytype memory, CUdeviceptr start) {
    std::uint32_t kind = memory == CU_MEMORYTYPE_ARRAY ? in_array : kind_of_memory(start);
    readable = readable && kind != in_array && kind != in_pageable_memory;
    if (kind != in_array && is_allocated_here(start)) kind = in_graph_memory;
    if (kind == in_pageable_memory && !is_host_memory(pointer(start))) unknown_.push_back(start);
    return kind;
  };
  const CUdeviceptr target = start_of(copy.dstMemoryType, copy.dstHost, copy.dstDevice);
  const CUdeviceptr source = start_of(copy.srcMemoryType, copy.srcHost, copy.srcDevice);
  const std::size_t unknown_before = unknown_.size();
  const std::uint32_t target_kind = kind_of(copy.dstMemoryType, target);
  const std::uint32_t source_kind = kind_of(copy.srcMemoryType, source);
  constexpr auto in_pinned_memory = static_cast<std::uint32_t>(Memory::Type::pinned);
  has_host_copies = has_host_copies || target_kind == in_pinned_memory || source_kind == in_pinned_memory;
  add_operand_kinds(target_kind << 8U | source_kind);
  if (target_kind == in_pageable_memory && unknown_.size() == unknown_before) {
    const std::size_t rows = std::max(copy.dstHeight, copy.Height + copy.dstY) * (copy.Depth + copy.dstZ);
    const std::size_t row = std::max(copy.dstPitch, copy.WidthInBytes + copy.dstXInBytes);
    const bool is_plain = !in_child_ && rows == 1 && copy.dstXInBytes == 0 && source_kind != in_array;
    pageable_targets.push_back(
        {{target, target + (is_plain ? copy.WidthInBytes : rows * row)}, present_node_, is_plain});
  }
  if (source_kind == in_pageable_memory && unknown_.size() == unknown_before)
    pageable_sources.push_back(source);
  // An exec cannot set a pitched copy, and would be instantiated at each change.
  readable = readable && copy.Height * copy.Depth <= 1;
}

}  // namespace cudag::detail
