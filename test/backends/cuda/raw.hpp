#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include <cstring>

#include "backends/cuda/driver_function.hpp"
#include "support/functors.hpp"
#include "support/test.hpp"

// The raw API, as the code that people bring uses it.

namespace cudag::test {

template <class Value>
__global__ void put(Value* out, Value value) {
  *out = value;
}

/// An attribute whose value is `fill(value)`.
template <class Fill>
cudaLaunchAttribute attribute(cudaLaunchAttributeID id, const Fill& fill) {
  cudaLaunchAttribute result;
  std::memset(&result, 0, sizeof result);
  result.id = id;
  fill(result.val);
  return result;
}

template <class... Formal, class... Arg>
cudaError_t launch_with(cudaStream_t stream, unsigned grid, cudaLaunchAttribute with,
                        void (*kernel)(Formal...), Arg... args) {
  const cudaLaunchConfig_t config{grid, 1, 0, stream, &with, 1};
  return cudaLaunchKernelEx(&config, kernel, args...);
}

/// Updates, launches and waits.
inline UpdateReport step(GraphExec& exec, const GraphDef& graph) {
  const Stream stream{exec.location()};
  UpdateReport report = exec.launch(graph, stream);
  stream.sync();
  return report;
}

}  // namespace cudag::test
