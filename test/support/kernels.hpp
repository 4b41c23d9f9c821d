#pragma once

#include <cooperative_groups.h>

#include "support/test.hpp"

// Small kernels that many tests share.

namespace cudag::test {

[[maybe_unused]] static __global__ void store(unsigned* out, unsigned value) { *out = value; }
[[maybe_unused]] static __global__ void scale(unsigned* out, unsigned factor) { *out *= factor; }
[[maybe_unused]] static __global__ void scale(float* out, float factor) { *out *= factor; }
[[maybe_unused]] static __global__ void count_threads(unsigned* out) { atomicAdd(out, 1); }

[[maybe_unused]] static __global__ void cluster_size(unsigned* out) {
#if __CUDA_ARCH__ >= 900
  *out = cooperative_groups::this_cluster().num_blocks();
#else
  *out = 1;
#endif
}

struct Count {
  __device__ void operator()(std::size_t i, unsigned* out) const { out[i] = static_cast<unsigned>(i); }
};

/// Updates, checks the route, runs, and gives the first element of `out`.
inline unsigned after(Route route, GraphExec& exec, const GraphDef& g, const Buffer<unsigned>& out) {
  const UpdateReport report = exec.update(g);
  INFO(report.reason);
  CHECK(report.route == route);
  out.slice(0, 1).assign({0U});
  run(exec);
  return first_of(out);
}

}  // namespace cudag::test
