#pragma once

#include <cufft.h>

#include <cudag/cudag.hpp>

#include "common/cuda.hpp"

namespace example {

inline constexpr int samples = 4096;
inline constexpr int channels = 32;
inline constexpr std::size_t frame_floats = std::size_t{2} * samples * channels;  // Samples are complex.

using Frame = cudag::Buffer<float>;

/// How many bins from zero frequency the float at `i` of a spectrum is.
__host__ __device__ inline int frequency_of(std::size_t i) {
  const auto bin = static_cast<int>(i / 2 % samples);
  return bin <= samples / 2 ? bin : samples - bin;
}

/// Also divides by the number of samples, which cuFFT leaves to its caller.
struct LowPass {
  __host__ __device__ void operator()(std::size_t i, float* spectrum) const {
    spectrum[i] *= frequency_of(i) < samples / 8 ? 1.0F / samples : 0.0F;
  }
};

struct Notch {
  __host__ __device__ void operator()(std::size_t i, float* spectrum) const {
    if (frequency_of(i) >= 48 && frequency_of(i) <= 52) spectrum[i] = 0;
  }
};

/// What one frame in flight needs. A cuFFT plan owns a work area, so lanes cannot share one.
class Lane {
 public:
  Lane() {
    check(cufftPlan1d(&plan_, samples, CUFFT_C2C, channels));
    check(cufftSetStream(plan_, stream.native_handle()));
  }
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;
  ~Lane() { cufftDestroy(plan_); }

  /// Queues a transform of `data`, in place, in the lane's stream.
  void transform(float* data, int direction) const {
    auto* values = reinterpret_cast<cufftComplex*>(data);
    check(cufftExecC2C(plan_, values, values, direction));
  }

  cudag::Stream stream{cudag::Device::current()};
  Frame work{cudag::Device::current(), frame_floats};

 private:
  cufftHandle plan_ = 0;
};

/// One frame's way through the pipeline. `in` and `out` are on the host.
struct Request {
  Frame in;
  Frame out;
  bool with_notch;
};

}  // namespace example
