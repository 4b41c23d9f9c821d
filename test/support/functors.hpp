#pragma once

#include <cudag/cudag.hpp>

// Small `for_each` functors that many tests share.

namespace cudag::test {

/// Appends a decimal digit, so that the result spells out the order in which nodes ran.
struct Append {
  __host__ __device__ void operator()(std::size_t i, unsigned* out, unsigned digit) const {
    out[i] = out[i] * 10 + digit;
  }
};

struct Add {
  __host__ __device__ void operator()(std::size_t i, unsigned* out, unsigned amount) const {
    out[i] += amount;
  }
};

struct AddFrom {
  __host__ __device__ void operator()(std::size_t i, unsigned* out, const unsigned* in) const {
    out[i] += in[i];
  }
};

/// Counts a pass of a loop, and ends the loop after `passes`.
struct CountTo {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* count, unsigned passes,
                                      ConditionHandle again) const {
    again.set(++*count < passes ? 1 : 0);
  }
};

/// Takes about this many clock cycles on a device, and no time on the host.
__host__ __device__ inline void dawdle([[maybe_unused]] long long cycles) {
#ifdef __CUDA_ARCH__
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
#endif
}

}  // namespace cudag::test
