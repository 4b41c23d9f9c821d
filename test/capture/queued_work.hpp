#pragma once

#include <cuda_runtime.h>

#include "support/test.hpp"

// Work for the tests to capture.

namespace cudag::test {

[[maybe_unused]] static __global__ void append(unsigned* out, unsigned digit) { *out = *out * 10 + digit; }
[[maybe_unused]] static __global__ void move(unsigned* to, const unsigned* from) { *to = *from; }

static inline void queue_two(cudaStream_t stream, unsigned* out, unsigned digit) {
  cudaMemsetAsync(out, 0, sizeof *out, stream);
  append<<<1, 1, 0, stream>>>(out, 1);
  append<<<1, 1, 0, stream>>>(out, digit);
}

}  // namespace cudag::test
