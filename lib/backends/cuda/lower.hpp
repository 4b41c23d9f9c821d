#pragma once

#include "backends/cuda/node_params.hpp"
#include "driver/owned_graph.hpp"
#include "lower/layout.hpp"

namespace cudag::detail {

/// The driver's node for one exec node.
struct NativeNode {
  CUgraphNode handle = nullptr;
  CUgraphNode host_part = nullptr;  ///< The host node: `handle` itself, or the node that stages a copy.
  CUgraphNode feeder = nullptr;     ///< The kernel that writes this node's arguments, if any.
  CUgraphDeviceNode fed = nullptr;  ///< The device-side handle that the feeder writes to.
  CUfunction function = nullptr;    ///< Set if the op's argument bytes can go to the driver unchanged.
  std::uint32_t argument_bytes = 0;
  std::uint32_t easy_grid = 0;     ///< Up to this many blocks, a new grid for `function` needs no checks.
  Dim required_cluster{0, 0, 0};   ///< The cluster size that the node's first kernel required.
  ExecNodeIndex waits_for = none;  ///< A programmatic predecessor that the user did not ask for.
  Layout::Form form = Layout::Form::native;
  Staging staging = Staging::none;
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  bool in_body = false;
  bool programmatic = false;  ///< The node has an edge that is not a full dependency.
  bool cooperative = false;
  bool reads_memory = false;  ///< The kernel reads its count or an argument from memory.
  /// The node has an edge that cudag made programmatic, and must write no `__constant__`.
  bool near_constants = false;
  bool runs_noop = false;  ///< The node is disabled by running a no-op.
  Trigger trigger = Trigger::early;
  bool ordinary = false;  ///< The node was lowered as an active kernel without attributes.
  bool was_set = false;   ///< `CudaInstance::set_other` has given the node new work.
};

/// Whether `cuGraphNodeSetEnabled` may disable the node. Other nodes run a no-op instead, for these reasons.
/// A host node cannot be disabled. A disabled memset lets its successor overtake its predecessor. A disabled
/// cooperative kernel faults the device. A kernel with a programmatic edge must keep waiting, since its
/// successor waits only for that kernel. A feeder should not write to a disabled node.
inline bool has_switch(const NativeNode& node) noexcept {
  return node.type == CU_GRAPH_NODE_TYPE_MEMCPY ||
         (node.type == CU_GRAPH_NODE_TYPE_KERNEL && !node.programmatic && !node.cooperative &&
          node.feeder == nullptr);
}

/// Caches in `node` what the fast path of `CudaInstance::set` needs to change the arguments of `work`.
inline void note_function(NativeNode& node, const LoadedFunction& function, const Work& work) noexcept {
  const bool as_they_lie = function.same_layout && !config_of(work).cooperative &&
                           node.trigger == Trigger::early && !node.reads_memory && !node.near_constants;
  node.function = as_they_lie ? function.handle : nullptr;
  node.argument_bytes = static_cast<std::uint32_t>(function.bytes);
  // A longer grid may crowd the device while it waits.
  node.easy_grid = node.waits_for == none ? INT32_MAX : std::max(node.easy_grid, config_of(work).grid.x);
  if (function.required_cluster.volume() != 0 || config_of(work).cluster != Dim{}) node.easy_grid = 0;
}

/// A driver graph, and what its nodes point to.
struct Lowered {
  OwnedGraph graph;
  std::vector<NativeNode> nodes;  ///< By exec node.
  std::unordered_map<ExecNodeIndex, std::unique_ptr<HostCall>> calls;
  std::vector<std::vector<ExecNodeIndex>>
      added;  ///< By scope, the exec node that each of the driver's nodes runs, or `none`.
  std::vector<int> conditional_devices;  ///< The devices with a conditional node, in ascending order.
  ExecNodeIndex signaller = none;        ///< The node of the item that `signals`.
  bool has_feeders = false;
  std::size_t driver_calls = 0;
};

struct LowerOptions {
  int device = 0;
  ImpliedEdges implied = ImpliedEdges::keep;
  bool programmatic_edges = false;
  bool transfer_kernels = false;
  bool keep_disabled = false;  ///< Lowers disabled nodes whole, for an exec to disable and enable.
  bool device_launch = false;
  /// The exec is uploaded before its first launch and after each change, as feeders require.
  bool uploaded = false;
};

/// Builds the driver's graph, and gives the program's symbols their values. The device must be current.
Lowered lower(Program& program, const LowerOptions& options, NodeParams& params);

}  // namespace cudag::detail
