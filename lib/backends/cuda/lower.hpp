#pragma once

#include "backends/cuda/node_params.hpp"
#include "driver/owned_graph.hpp"
#include "lower/layout.hpp"

namespace cudag::detail {

/// The driver's node for one exec node.
struct NativeNode {
  CUgraphNode handle = nullptr;
  CUgraphNode host_part = nullptr;  ///< The handle if it is a host node, or the one that stages its copy.
  CUgraphNode feeder = nullptr;     ///< The kernel before it that writes its arguments, if it has one.
  CUgraphDeviceNode fed = nullptr;  ///< What that kernel knows it by.
  CUfunction function = nullptr;    ///< Of a kernel whose arguments can go to the driver just as they lie.
  std::uint32_t argument_bytes = 0;
  std::uint32_t easy_grid = 0;     ///< Up to this many blocks, such a kernel's grid needs no checks either.
  Dim required_cluster{0, 0, 0};   ///< That of its kernel when it was made.
  ExecNodeIndex waits_for = none;  ///< A programmatic predecessor that the user did not ask for.
  Layout::Form form = Layout::Form::native;
  Staging staging = Staging::none;
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  bool in_body = false;
  bool programmatic = false;  ///< It has an edge that is not full.
  bool cooperative = false;
  bool reads_memory = false;  ///< It is a kernel that gets its count or an argument from there.
  /// The node has an edge that cudag made programmatic, and must write no `__constant__`.
  bool near_constants = false;
  bool runs_noop = false;  ///< It is disabled by running something that does nothing.
  Trigger trigger = Trigger::early;
  bool ordinary = false;  ///< It was lowered as an active kernel without attributes.
  bool was_set = false;   ///< Of a node that is no kernel exec node's: it has been given other work.
};

/// Whether the driver's own switch may disable the node. The others get harmless work instead: a host
/// node has no switch, a disabled memset lets its successor overtake its predecessor, a disabled
/// cooperative kernel faults the device, and a kernel with a programmatic edge must go on waiting,
/// since the next one waits only for it. A feeder is not asked to write to a disabled node.
inline bool has_switch(const NativeNode& node) noexcept {
  return node.type == CU_GRAPH_NODE_TYPE_MEMCPY ||
         (node.type == CU_GRAPH_NODE_TYPE_KERNEL && !node.programmatic && !node.cooperative &&
          node.feeder == nullptr);
}

/// Notes in `node` what setting only the arguments of `work` takes.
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
  std::vector<int> conditional_devices;  ///< Those that have a conditional node, in ascending order.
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
  bool uploaded = false;  ///< It is uploaded before it is launched, and after it is set, as feeders need.
};

/// Builds the driver's graph, and gives the program's symbols their values. The device must be current.
Lowered lower(Program& program, const LowerOptions& options, NodeParams& params);

}  // namespace cudag::detail
