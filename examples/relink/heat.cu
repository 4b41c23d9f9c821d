// Heat spreads along a rod until its temperature settles. This is an ordinary C++17 CUDA program: it launches
// in the default stream, and reads a flag back every few sweeps.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

constexpr int points = 256;

__global__ void sweep(float* next, const float* now, int* moved) {
  const int i = static_cast<int>(threadIdx.x);
  next[i] = i == 0 ? 100.0F : i == points - 1 ? 0.0F : 0.25F * (now[i - 1] + 2 * now[i] + now[i + 1]);
  if (fabsf(next[i] - now[i]) > 1e-4F) *moved = 1;
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
  std::exit(status == cudaErrorNoDevice || status == cudaErrorInsufficientDriver ? 77 : 1);
}

int main() {
  std::vector<float> rod(points);
  float* now = nullptr;
  float* next = nullptr;
  int* moved = nullptr;
  check(cudaMalloc(&now, points * sizeof(float)));
  check(cudaMalloc(&next, points * sizeof(float)));
  check(cudaMalloc(&moved, sizeof(int)));
  check(cudaMemcpy(now, rod.data(), points * sizeof(float), cudaMemcpyHostToDevice));

  const auto start = std::chrono::steady_clock::now();
  int sweeps = 0;
  for (int moving = 1; moving != 0 && sweeps < 1'000'000;) {
    check(cudaMemset(moved, 0, sizeof(int)));
    for (int i = 0; i < 20; ++i, ++sweeps) {
      sweep<<<1, points>>>(next, now, moved);
      std::swap(now, next);
    }
    check(cudaMemcpy(&moving, moved, sizeof(int), cudaMemcpyDeviceToHost));
  }
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;

  check(cudaMemcpy(rod.data(), now, points * sizeof(float), cudaMemcpyDeviceToHost));
  std::printf("%d sweeps, mean temperature %.6f\n", sweeps,
              std::accumulate(rod.begin(), rod.end(), 0.0) / points);
  std::fprintf(stderr, "the loop took %.1f ms\n", taken.count());
  for (void* memory : {static_cast<void*>(now), static_cast<void*>(next), static_cast<void*>(moved)})
    check(cudaFree(memory));
}
