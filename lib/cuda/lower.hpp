#pragma once

#include "cuda/node_params.hpp"
#include "cuda/owned_graph.hpp"
#include "plan/layout.hpp"

namespace cudag::detail {

/// The driver's node for one step.
struct NativeNode {
  CUgraphNode handle = nullptr;
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  bool in_body = false;
  bool programmatic = false;  ///< It has an edge that is not full.
  bool must_wait = false;     ///< It was given a programmatic predecessor that the user did not ask for.
  bool stand_in = false;      ///< It is disabled by running something that does nothing.
};

/// A driver graph, and what its nodes point to.
struct Lowered {
  OwnedGraph graph;
  std::vector<NativeNode> nodes;  ///< By step.
  std::unordered_map<StepIndex, std::unique_ptr<HostCall>> calls;
  std::size_t driver_calls = 0;
};

struct LowerOptions {
  int device = 0;
  ImpliedEdges implied = ImpliedEdges::keep;
  bool programmatic_edges = false;
  bool keep_disabled = false;  ///< Lowers disabled nodes whole, for an exec to disable and enable.
};

inline int device_of(const Step& step, int exec_device) noexcept {
  return step.device == Op::inherited_device ? exec_device : step.device;
}

/// Builds the driver's graph, and gives the program's symbols their values. The device must be current.
Lowered lower(Program& program, const LowerOptions& options, NodeParams& params);

}  // namespace cudag::detail
