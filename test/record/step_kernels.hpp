#pragma once

#include <cooperative_groups.h>

#include "support/test.hpp"

// What the tests of Recorder launch. No two orders of these calls give one result.

namespace cudag::test::steps {

using Words = Buffer<unsigned>;

/// Whether the program is linked with cudag-intercept.
inline bool intercepted = false;

struct Stir {
  __host__ __device__ void operator()(std::size_t i, unsigned* to, const unsigned* from,
                                      unsigned value) const {
    to[i] = 3 * to[i] + from[i] + value;
  }
};

struct Append {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* digits, unsigned digit) const {
    *digits = 10 * *digits + digit;
  }
};

[[maybe_unused]] static __global__ void append(unsigned* digits, unsigned digit) {
  Append{}(0, digits, digit);
}

[[maybe_unused]] static __global__ void stir(unsigned* to, const unsigned* from, unsigned value, unsigned n) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  value += 1000 * cooperative_groups::this_cluster().num_blocks();
#endif
  if (i < n) Stir{}(i, to, from, value + gridDim.x);
}

inline void must(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error{cudaGetErrorString(status)};
}

/// A second stream that leaves a first one and joins it again.
class Fork {
 public:
  Fork() { must(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming)); }
  Fork(const Fork&) = delete;
  Fork& operator=(const Fork&) = delete;
  ~Fork() { cudaEventDestroy(event_); }

  /// Gives the second stream.
  cudaStream_t leave(cudaStream_t stream) const {
    must(cudaEventRecord(event_, stream));
    must(cudaStreamWaitEvent(side_.native_handle(), event_));
    return side_.native_handle();
  }
  void join(cudaStream_t stream) const {
    must(cudaEventRecord(event_, side_.native_handle()));
    must(cudaStreamWaitEvent(stream, event_));
  }

 private:
  Stream side_{Device{0}};
  cudaEvent_t event_ = nullptr;
};

/// Submits, checks the route, waits, and gives the digits, which it then clears.
inline unsigned digits_after(Route route, Recorder& recorder, const Stream& stream, const Words& digits) {
  const UpdateReport report = recorder.submit();
  INFO(report.reason);
  CHECK(to_string(report.route) == to_string(route));
  stream.sync();
  const unsigned found = first_of(digits);
  digits.assign(std::vector<unsigned>(digits.size()));
  return found;
}

}  // namespace cudag::test::steps
