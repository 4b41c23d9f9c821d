#pragma once

#include <set>

#include "backends/cuda/node_params.hpp"

namespace cudag::detail {

/// Describes the nodes that allocate and free the graph buffers of one program.
class AllocationNodes {
 public:
  /// `device` is the exec's device.
  AllocationNodes(Program& program, int device, NodeParams& params);

  /// Returns an empty node for a buffer of zero bytes, and for a managed buffer, which this call allocates
  /// itself.
  CUgraphNodeParams& describe(const ExecNode& exec_node, int device);

 private:
  /// Checks the peers that were asked for, and adds the devices that the graph runs on.
  void complete_peers(int device);

  Program& program_;
  NodeParams& params_;
  std::set<int> devices_;  // The devices of the program's nodes, on a machine that has several.
  std::vector<CUmemAccessDesc> peers_;
};

}  // namespace cudag::detail
