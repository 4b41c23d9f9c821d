#pragma once

#include <cstring>
#include <memory>

#include "driver/context.hpp"

namespace cudag::detail {

// compute-sanitizer deadlocks if one thread destroys an exec while another launches one that the device could
// launch, and the release thread destroys execs at any time. Under that tool, these three wrappers
// hold a lock.
void launch_exec(CUgraphExec exec, CUstream stream, int device);
void upload_exec(CUgraphExec exec, CUstream stream);
void destroy_exec(CUgraphExec exec);

struct DestroyGraph {
  void operator()(CUgraph graph) const noexcept {
    quietly_on(device, [graph] { cu::GraphDestroy(graph); });
  }
  void operator()(CUgraphExec exec) const noexcept {
    quietly_on(device, [exec] { destroy_exec(exec); });
  }

  int device = 0;
};

using OwnedGraph = std::unique_ptr<CUgraph_st, DestroyGraph>;
using OwnedExec = std::unique_ptr<CUgraphExec_st, DestroyGraph>;

inline OwnedGraph make_graph(int device) {
  CUgraph graph = nullptr;
  cu::GraphCreate(&graph, 0);
  return OwnedGraph{graph, {device}};
}

/// Returns a driver struct with every byte zero. The driver reads reserved fields, and compares padding.
template <class T>
T zeroed() noexcept {
  T value;
  std::memset(&value, 0, sizeof value);
  return value;
}

}  // namespace cudag::detail
