#pragma once

#include "support/test.hpp"

namespace cudag::test {

struct Add {
  __host__ __device__ void operator()(std::size_t i, const int* a, const int* b, int* sum) const {
    sum[i] = a[i] + b[i];
  }
};

[[maybe_unused]] static __global__ void takes_pointer(int* /*data*/) {}

inline std::vector<std::string> messages(const GraphDef& g) {
  std::vector<std::string> all;
  for (const Hazard& hazard : g.hazards()) all.push_back(hazard.message);
  return all;
}

using Strings = std::vector<std::string>;

}  // namespace cudag::test
