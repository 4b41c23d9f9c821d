#include "record/captured_transfers.hpp"

#include "backends/cuda/node_params.hpp"
#include "capture/read_graph.hpp"
#include "capture/read_node.hpp"
#include "kernels/builtins.hpp"

namespace cudag::detail {
namespace {

CUgraphNodeParams transfer_params(CUgraphNode node, int device) {
  auto params = zeroed<CUgraphNodeParams>();
  cu::GraphNodeGetType(node, &params.type);
  if (params.type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    cu::GraphMemcpyNodeGetParams(node, &params.memcpy.copyParams);
    params.memcpy.copyCtx = context_of(device);
  } else {
    auto fill = zeroed<CUDA_MEMSET_NODE_PARAMS>();
    cu::GraphMemsetNodeGetParams(node, &fill);
    params.memset = {fill.dst,   fill.pitch,  fill.value,        fill.elementSize,
                     fill.width, fill.height, context_of(device)};
  }
  return params;
}

/// The nodes that one of the driver's two queries lists. The edges of fills and copies are all full.
template <class Query>
std::vector<CUgraphNode> neighbours(CUgraphNode node, Query& query) {
  std::size_t count = 0;
  query(node, nullptr, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count > 0) query(node, nodes.data(), nullptr, &count);
  return nodes;
}

/// Adds a node that follows `before`, and that comes before all successors of `old`.
CUgraphNode add_in_place_of(CUgraphNode old, std::span<const CUgraphNode> before, CUgraph graph,
                            CUgraphNodeParams params) {
  const std::vector<CUgraphNode> after = neighbours(old, cu::GraphNodeGetDependentNodes);
  CUgraphNode added = nullptr;
  cu::GraphAddNode(&added, graph, before.data(), nullptr, before.size(), &params);
  for (CUgraphNode successor : after) cu::GraphAddDependencies(graph, &added, &successor, nullptr, 1);
  return added;
}

CUgraphNode replace_node(CUgraphNode old, CUgraph graph, const CUgraphNodeParams& params) {
  CUgraphNode added = add_in_place_of(old, neighbours(old, cu::GraphNodeGetDependencies), graph, params);
  cu::GraphDestroyNode(old);
  return added;
}

/// Points a fill or a copy at the spare word.
void make_harmless(CUgraphNode node, CUgraphNodeType type, int device) {
  const CUdeviceptr spare = builtins_on(device).spare_word;
  auto params = zeroed<CUgraphNodeParams>();
  params.type = type;
  if (type == CU_GRAPH_NODE_TYPE_MEMSET) {
    params.memset = {spare, 0, 0, 1, 1, 1, context_of(device)};
  } else {
    params.memcpy.copyCtx = context_of(device);
    CUDA_MEMCPY3D& copy = params.memcpy.copyParams;
    copy.srcMemoryType = copy.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
    copy.srcDevice = spare;
    copy.dstDevice = spare + 1;
    copy.WidthInBytes = copy.Height = copy.Depth = 1;
  }
  cu::GraphNodeSetParams(node, &params);
}

/// Whether the graph has a kernel, and runs one node at a time.
bool is_chain_with_kernel(const CaptureSummary& summary) {
  const std::vector<NativeEdge> edges = edges_of(summary.nodes);
  return summary.transfers.size() < summary.nodes.size() && edges.size() + 1 == summary.nodes.size() &&
         std::ranges::all_of(edges, [](const NativeEdge& edge) { return edge.to == edge.from + 1; });
}

}  // namespace

std::vector<ReplacedTransfer> replace_transfers(CUgraph graph, CaptureSummary& summary, int device,
                                                int priority) {
  std::vector<ReplacedTransfer> replaced;
  if (summary.transfers.empty() || summary.obstacle != nullptr || summary.allocates_elsewhere)
    return replaced;
  const bool has_room = summary.has_host_copies && !summary.has_memory_nodes && is_chain_with_kernel(summary);
  Placeholders none_given{device};
  CapturedFunctions functions;
  NodeReader reader{device, none_given, functions};
  NodeParams params{nullptr};
  std::vector<Op> ops;
  for (const std::uint32_t position : summary.transfers) {
    CUgraphNode node = summary.nodes[position];
    ops.clear();
    try {
      reader.read(node, ops);
    } catch (const Error& error) {
      if (error.code() == Errc::unsupported) continue;
      throw;
    }
    if (ops.size() != 1 || ops[0].symbolic() || ops[0].device != Op::inherited_device) continue;
    TransferOperands operands = transfer_operands({ops.data(), ops[0].fields.data()}, device);
    for (DeviceOperand* operand : {&operands.dst, operands.src ? &*operands.src : &operands.dst}) {
      if (summary.is_allocated_here(address(operand->region.data)))
        operand->kind = DeviceOperand::Kind::graph;
    }
    const KernelGain gain = gain_as_kernel(operands, device);
    // Replacing a plain fill at each step costs the host as much as it saves the device.
    const bool is_plain_fill =
        !operands.src && !is_pitched(operands.dst.region) && operands.dst.kind == DeviceOperand::Kind::device;
    const bool gains = gain == KernelGain::always || (gain == KernelGain::with_room_to_run && has_room);
    if (is_plain_fill || !gains) continue;

    ReplacedTransfer& entry =
        replaced.emplace_back(ReplacedTransfer{transfer_params(node, device), nullptr, nullptr});
    const CUgraphNodeParams& kernel = params.transfer_kernel(operands, device);
    if (summary.has_memory_nodes) {
      entry.kernel = add_in_place_of(node, {&node, 1}, graph, kernel);
      make_harmless(entry.left = node, entry.original.type, device);
    } else {
      entry.kernel = replace_node(node, graph, kernel);
    }
    set_priority(entry.kernel, priority);
    summary.outline.push_back(position);
  }
  return replaced;
}

void restore_transfers(CUgraph graph, std::span<const ReplacedTransfer> replaced, int device) {
  for (ReplacedTransfer entry : replaced) {
    if (entry.left == nullptr) {
      replace_node(entry.kernel, graph, entry.original);
      continue;
    }
    cu::GraphNodeSetParams(entry.left, &entry.original);
    KernelLaunch launch;
    cu::GraphKernelNodeSetParams(entry.kernel, &launch.describe(builtins_on(device).pass_on, {}, nullptr, 0));
  }
}

void redirect_copy(CUgraphNode copy, std::byte* target, int device) {
  CUgraphNodeParams params = transfer_params(copy, device);
  CUDA_MEMCPY3D& rows = params.memcpy.copyParams;
  if (rows.dstMemoryType == CU_MEMORYTYPE_HOST) {
    rows.dstHost = target;
  } else {
    rows.dstDevice = address(target);
  }
  cu::GraphNodeSetParams(copy, &params);
}

}  // namespace cudag::detail
