#pragma once

#include <cuda_runtime.h>

#include "support/kernels.hpp"

// What the driver has been given for a node.

namespace cudag::test {

inline cudaGraphNodeType native_type(const GraphExec& exec, const Node& node) {
  cudaGraphNodeType type{};
  REQUIRE(cudaGraphNodeGetType(exec.native_handles(node).at(0), &type) == cudaSuccess);
  return type;
}

inline bool starts_early(const GraphExec& exec, const Node& node) {
  cudaGraphNode_t before = nullptr;
  cudaGraphEdgeData edge{};
  std::size_t count = 1;
#if CUDART_VERSION >= 13000
  REQUIRE(cudaGraphNodeGetDependencies(exec.native_handles(node).at(0), &before, &edge, &count) ==
          cudaSuccess);
#else
  REQUIRE(cudaGraphNodeGetDependencies_v2(exec.native_handles(node).at(0), &before, &edge, &count) ==
          cudaSuccess);
#endif
  return count == 1 && edge.type == cudaGraphDependencyTypeProgrammatic;
}

/// Lets its successor start, keeps it waiting for so many cycles, and then appends a digit.
[[maybe_unused]] static __global__ void append_late(unsigned* digits, unsigned digit, long long cycles) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
  *digits = *digits * 10 + digit;
}

inline bool can_start_early() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, append_late) == cudaSuccess && attributes.ptxVersion >= 90;
}

struct Increment {
  __host__ __device__ void operator()(std::size_t i, unsigned* x) const { ++x[i]; }
};

}  // namespace cudag::test
