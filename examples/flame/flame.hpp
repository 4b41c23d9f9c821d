#pragma once

// A flame that spreads from a corner, as ordinary stream code. The host chooses the time step and how much of
// the field is burning, swaps two fields, allocates when it first needs to, calls cuBLAS, and now and then
// writes a snapshot.

#include <cublas_v2.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <span>
#include <string_view>

#include "common/cuda.hpp"

namespace example {

inline constexpr int side = 256;
inline constexpr int cells = side * side;

static __global__ void diffuse(float* to, const float* from, int reach, float dt) {
  const int x = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  const int y = static_cast<int>(blockIdx.y * blockDim.y + threadIdx.y);
  if (x >= reach || y >= reach) return;
  const auto at = [from](int i, int j) {
    return from[min(max(j, 0), side - 1) * side + min(max(i, 0), side - 1)];
  };
  to[y * side + x] =
      at(x, y) + dt * (at(x - 1, y) + at(x + 1, y) + at(x, y - 1) + at(x, y + 1) - 4 * at(x, y));
}

/// The more that burns, the less air there is.
static __global__ void burn(float* field, const float* burning, int count, float dt) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < count) field[i] += dt * field[i] * (1 - field[i]) / (20 + *burning / 1000);
}

class Flame {
 public:
  explicit Flame(cudaStream_t stream) {
    check(cublasSetStream(blas_.get(), stream));
    check(cublasSetWorkspace(blas_.get(), workspace_.get(), workspace_floats * sizeof(float)));
    check(cublasSetPointerMode(blas_.get(), CUBLAS_POINTER_MODE_DEVICE));
    const float lit = 1;
    check(cudaMemcpy(now_.get(), &lit, sizeof lit, cudaMemcpyHostToDevice));
    check(cudaDeviceSynchronize());
  }

  /// Queues step `t` in the stream that the flame was made with.
  void advance(cudaStream_t stream, int t) {
    constexpr int substeps = 20;
    constexpr int steps_between_snapshots = 100;
    if (!burning_) burning_ = zeros(1);
    const float dt = std::min(0.2F, 0.01F * std::pow(1.01F, static_cast<float>(t)));
    time_ += substeps * dt;
    const int reach = std::min(side, 24 + static_cast<int>(0.5F * time_));
    const unsigned tiles = (reach + 15) / 16;

    check(cublasSasum(blas_.get(), reach * side, now_.get(), 1, burning_.get()));
    for (int i = 0; i < substeps; ++i) {
      diffuse<<<dim3{tiles, tiles}, dim3{16, 16}, 0, stream>>>(next_.get(), now_.get(), reach, dt);
      burn<<<reach, side, 0, stream>>>(next_.get(), burning_.get(), reach * side, dt);
      std::swap(now_, next_);
    }
    check(cudaGetLastError());

    if (t % steps_between_snapshots != 0) return;
    if (!snapshot_)
      snapshot_ = create<Pinned>([](float** out) { return cudaMallocHost(out, cells * sizeof(float)); });
    check(
        cudaMemcpyAsync(snapshot_.get(), now_.get(), cells * sizeof(float), cudaMemcpyDeviceToHost, stream));
    check(cudaLaunchHostFunc(stream, write_snapshot, snapshot_.get()));
  }

 private:
  using Floats = Owned<float*, cudaFree>;
  using Pinned = Owned<float*, cudaFreeHost>;
  using Handle = Owned<cublasHandle_t, cublasDestroy>;
  static constexpr std::size_t workspace_floats = std::size_t{1} << 20U;

  static Floats zeros(std::size_t count) {
    auto floats = create<Floats>([count](float** out) { return cudaMalloc(out, count * sizeof(float)); });
    check(cudaMemset(floats.get(), 0, count * sizeof(float)));
    check(cudaDeviceSynchronize());
    return floats;
  }

  /// One line, in which every bit of the field counts.
  static void write_snapshot(void* field) {
    const std::span values{static_cast<const float*>(field), cells};
    const std::string_view bytes{static_cast<const char*>(field), values.size_bytes()};
    std::printf("%6td cells burn, hash %016zx\n",
                std::ranges::count_if(values, [](float value) { return value > 0.5F; }),
                std::hash<std::string_view>{}(bytes));
  }

  Floats workspace_ = zeros(workspace_floats);
  Handle blas_ = create<Handle>(cublasCreate);
  Floats now_ = zeros(cells);
  Floats next_ = zeros(cells);
  Floats burning_;
  Pinned snapshot_;
  float time_ = 0;
};

}  // namespace example
