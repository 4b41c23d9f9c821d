#pragma once

#ifdef __CUDACC__
#include <cooperative_groups.h>
#endif

#include "support/functors.hpp"
#include "support/random_items.hpp"

// The work that the nodes of a random graph do.

namespace cudag::test::randomized {

/// Its result depends on the order of nodes, and some take long enough for a missing edge to show.
struct Mix {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* cell, const unsigned* other,
                                      unsigned value) const {
    const unsigned sum = *cell * 31 + *other;
    dawdle(value % 4 == 0 ? 20'000 : 0);
    *cell = sum + value;
  }
};

/// The upper half of its value must be zero, and shows if it is not.
struct WideMix {
  __host__ __device__ void operator()(std::size_t i, unsigned* cell, const unsigned* other,
                                      unsigned long long value) const {
    Mix{}(i, cell, other, static_cast<unsigned>(value + (value >> 32U)));
  }
};

/// It spoils its source, so a value arrives only if each pass goes the other way.
struct Hop {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* to, unsigned* from) const {
    *to = *from;
    *from = 0xDEAD;
  }
};

/// A span whose members are not in the usual order.
template <class Element>
struct Run {
  using element_type = Element;
  static constexpr std::size_t extent = SIZE_MAX;
  Run(Element* first, std::size_t length) : size{length}, data{first} {}

  std::size_t size;
  Element* data;
};

struct SpannedMix {
  __host__ __device__ void operator()(std::size_t x, std::size_t y, Run<unsigned> cell,
                                      Run<const unsigned> other, unsigned value) const {
    if (x == 2 && y == 0) Mix{}(0, cell.data + cell.size - 1, other.data + other.size - 1, value);
  }
};

struct SpannedMix3d {
  __host__ __device__ void operator()(std::size_t x, std::size_t y, std::size_t z, Run<unsigned> cell,
                                      Run<const unsigned> other, unsigned value) const {
    if (z == 1) SpannedMix{}(x, y, cell, other, value);
  }
};

struct SelectWord {
  __host__ __device__ void operator()(std::size_t /*i*/, const unsigned* cell, short* word) const {
    *word = static_cast<short>(*cell % 3);
  }
};

struct CountPasses {
  __host__ __device__ void operator()(std::size_t /*i*/, const unsigned* cell, unsigned* passes) const {
    *passes = *cell % repeat_modulus;
  }
};

struct Digest {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* digest, const unsigned* plain,
                                      const unsigned* pinned, const unsigned* pooled,
                                      const unsigned* managed) const {
    unsigned sum = *digest;
    for (unsigned cell = 0; cell < plain_cells; ++cell) sum = sum * 33 + plain[cell];
    *digest = ((sum * 33 + *pinned) * 33 + *pooled) * 33 + *managed;
  }
};

struct Select {
  __host__ __device__ void operator()(std::size_t /*i*/, const unsigned* cell, ConditionHandle choice) const {
    choice.set(*cell % 3);
  }
};

#ifdef __CUDACC__

// NOLINTNEXTLINE(modernize-avoid-c-arrays)
static __device__ unsigned zero_and_one[2] = {0, 1};

/// Lets the next kernel start at once, so that one which does not wait for this one is found out.
__device__ inline void wait_and_trigger() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

__device__ inline void mix_in_cluster(unsigned* cell, const unsigned* other, unsigned value) {
  wait_and_trigger();
#if __CUDA_ARCH__ >= 900
  value += cooperative_groups::this_cluster().num_blocks();
#endif
  if (blockIdx.x + threadIdx.x == 0) Mix{}(0, cell, other, value);
}

static __global__ void mix_kernel(unsigned* cell, const unsigned* other, unsigned value) {
  wait_and_trigger();
  Mix{}(0, cell, other, value);
}

static __global__ void wide_kernel(unsigned* cell, const unsigned* other, unsigned long long value) {
  wait_and_trigger();
  WideMix{}(0, cell, other, value);
}

static __global__ void cooperative_kernel(unsigned* cell, const unsigned* other, unsigned value) {
  cooperative_groups::this_grid().sync();
  if (blockIdx.x + threadIdx.x == 0) Mix{}(0, cell, other, value);
}

static __global__ void cluster_kernel(unsigned* cell, const unsigned* other, unsigned value) {
  mix_in_cluster(cell, other, value);
}

static __global__ void
#if __CUDA_ARCH__ >= 900
__cluster_dims__(compiled_cluster_blocks, 1, 1)
#endif
    compiled_cluster_kernel(unsigned* cell, const unsigned* other, unsigned value) {
  mix_in_cluster(cell, other, value);
}

static __global__ void hop_kernel(unsigned* to, unsigned* from) { Hop{}(0, to, from); }

static __global__ void move_kernel(unsigned* to, const unsigned* from) { *to = *from; }

/// Whether the code that the device runs has clusters and the wait, which a new card alone does not give it.
static bool has_code_for_90() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, mix_kernel) == cudaSuccess && attributes.ptxVersion >= 90;
}

static void queue_mix(cudaStream_t stream, unsigned* to, const unsigned* from, unsigned value) {
  mix_kernel<<<1, 1, 0, stream>>>(to, from, value);
}

static void queue_hop(cudaStream_t stream, unsigned* to, unsigned* from) {
  hop_kernel<<<1, 1, 0, stream>>>(to, from);
}

static void queue_wide(cudaStream_t stream, unsigned* to, const unsigned* from, unsigned long long value) {
  wide_kernel<<<1, 1, 0, stream>>>(to, from, value);
}

static cudaError_t queue_mix_through_scratch(cudaStream_t stream, unsigned* to, const unsigned* from,
                                             unsigned value) {
  unsigned* scratch = nullptr;
  if (const cudaError_t status = cudaMallocAsync(&scratch, sizeof *scratch, stream); status != cudaSuccess)
    return status;
  move_kernel<<<1, 1, 0, stream>>>(scratch, from);
  queue_mix(stream, to, scratch, value);
  return cudaFreeAsync(scratch, stream);
}

inline cudaError_t queue_copy(cudaStream_t stream, unsigned* to, const unsigned* from) {
  return cudaMemcpyAsync(to, from, sizeof *to, cudaMemcpyDefault, stream);
}

inline cudaError_t queue_to_array(cudaStream_t stream, cudaArray_t to, const unsigned* from) {
  return cudaMemcpy2DToArrayAsync(to, 0, 0, from, sizeof *from, sizeof *from, 1, cudaMemcpyDefault, stream);
}

inline cudaError_t queue_from_array(cudaStream_t stream, unsigned* to, cudaArray_t from) {
  return cudaMemcpy2DFromArrayAsync(to, sizeof *to, from, 0, 0, sizeof *to, 1, cudaMemcpyDefault, stream);
}

#endif

}  // namespace cudag::test::randomized
