#pragma once

#include <atomic>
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

/// Set once this process has made an exec that kernels can launch. Such a launch is valid only from a graph,
/// and outlasts that graph's last node.
inline std::atomic<bool> device_launch_was_asked_for{false};
inline bool kernels_may_launch_graphs() noexcept {
  return device_launch_was_asked_for.load(std::memory_order_relaxed);
}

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
