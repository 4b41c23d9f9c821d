// The simulation of flame.hpp. It prints its snapshots, and then its time to standard error.

#include <chrono>

#include "flame/flame.hpp"

int main() try {
  using namespace example;
  constexpr int steps = 501;
  if (int devices = 0; cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
    std::puts("skipped: there is no GPU");
    return 77;
  }
  const auto stream = create<Owned<cudaStream_t, cudaStreamDestroy>>(cudaStreamCreate);
  Flame flame{stream.get()};
  std::chrono::steady_clock::time_point start;
  for (int t = 0; t < steps; ++t) {
    if (t == 1) start = std::chrono::steady_clock::now();
    flame.advance(stream.get(), t);
  }
  check(cudaStreamSynchronize(stream.get()));
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  std::fprintf(stderr, "%.1f us a step\n", time.count() / (steps - 1));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
