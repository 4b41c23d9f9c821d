// Loops in the shapes of common CUDA programs, with no word of cudag. Each prints its name, its time in
// milliseconds and its result. An argument chooses the loops whose names contain it.

#include <cublas_v2.h>
#include <malloc.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

template <unsigned Kind>
__global__ void fold(unsigned* x, unsigned value, long long cycles) {
  for (const long long start = clock64(); cycles > 0 && clock64() - start < cycles;) {
  }
  if (blockIdx.x + threadIdx.x == 0) *x = *x * (3 + 2 * Kind) + value;
}

void (*const kernels[])(unsigned*, unsigned, long long){fold<0>, fold<1>, fold<2>, fold<3>};
constexpr long long cycles_per_microsecond = 1900;

unsigned* x = nullptr;
std::string_view filter;

void launch(unsigned kind, unsigned value, unsigned blocks = 1, long long microseconds = 0) {
  kernels[kind % 4]<<<blocks, 64>>>(x, value, microseconds * cycles_per_microsecond);
}

unsigned read_back() {
  unsigned value = 0;
  if (cudaMemcpy(&value, x, sizeof value, cudaMemcpyDeviceToHost) != cudaSuccess) std::abort();
  return value;
}

void work_on_host(int microseconds) {
  for (const auto end = Clock::now() + std::chrono::microseconds{microseconds}; Clock::now() < end;) {
  }
}

template <class Step>
void time_loop(const char* name, unsigned steps, Step step) {
  if (std::string_view{name}.find(filter) == std::string_view::npos) return;
  const auto start = Clock::now();
  for (unsigned t = 0; t < steps; ++t) step(t);
  const unsigned result = read_back();
  std::printf("%s %f %u\n", name, std::chrono::duration<double, std::milli>{Clock::now() - start}.count(),
              result);
}

}  // namespace

int main(int argc, char** argv) {
  filter = argc > 1 ? argv[1] : "";
  if (filter == "call") {
    // A call that does next to nothing, so that the time of its wrapper shows.
    cudaFree(nullptr);
    const auto start = Clock::now();
    unsigned failures = 0;
    for (int i = 0; i < 1'000'000; ++i) failures += cudaPeekAtLastError() != cudaSuccess ? 1 : 0;
    return std::printf("call %f %u\n",
                       std::chrono::duration<double, std::milli>{Clock::now() - start}.count(), failures) < 0;
  }
  if (cudaMalloc(&x, 1U << 16U) != cudaSuccess) return 77;
  cudaMemset(x, 0, 1U << 16U);
  for (unsigned kind = 0; kind < 4; ++kind) launch(kind, 0);
  read_back();

  unsigned random = 1;
  const auto next = [&random] { return (random = random * 1664525U + 1013904223U) >> 16U; };
  time_loop("few_launches", 300, [](unsigned t) { launch(t, t); });
  time_loop("shrinking_grids", 2000, [](unsigned t) {
    launch(0, t, 8 - t / 256);
    launch(1, t, 64 - t / 32);
  });
  time_loop("never_repeating", 20'000, [&](unsigned) {
    const unsigned drawn = next();
    launch(drawn, drawn, 1 + drawn / 4 % 16);
  });
  time_loop("residual", 3000, [](unsigned t) {
    cudaMemset(x + 1, 0, sizeof *x);
    launch(0, t % 2);
    read_back();
  });
  time_loop("flag", 3000, [](unsigned t) {
    cudaMemcpy(x + 1, &t, 1, cudaMemcpyHostToDevice);
    launch(0, 1);
    launch(1, 2);
    read_back();
  });
  time_loop("timed_phases", 3000, [](unsigned t) {
    cudaMemcpy(x + 1, &t, 1, cudaMemcpyHostToDevice);
    cudaDeviceSynchronize();
    launch(0, 1);
    launch(1, 2);
    cudaDeviceSynchronize();
    read_back();
  });
  time_loop("solver", 1000, [](unsigned) {
    for (unsigned i = 0; i < 7; ++i) launch(i, i);
    const unsigned alpha = read_back();
    for (unsigned i = 0; i < 3; ++i) launch(i + 2, alpha);
    read_back();
  });
  std::vector<char> halo(12'800);
  time_loop("halo", 1000, [&](unsigned t) {
    for (unsigned i = 0; i < 4; ++i) launch(i, t % 3);
    cudaMemcpy(halo.data(), x, halo.size(), cudaMemcpyDeviceToHost);
    cudaMemcpy(x + 4096, halo.data(), halo.size(), cudaMemcpyHostToDevice);
  });
  time_loop("one_kernel", 5000, [](unsigned t) {
    launch(0, t);
    cudaDeviceSynchronize();
  });
  time_loop("long_kernels", 100, [](unsigned t) {
    for (unsigned i = 0; i < 10; ++i) launch(i, t, 1, 50);
    cudaDeviceSynchronize();
  });
  time_loop("host_work", 1000, [](unsigned t) {
    launch(0, t, 1, 25);
    launch(1, t, 1, 25);
    work_on_host(50);
    cudaDeviceSynchronize();
  });
  if (filter.empty() || filter == "library") {
    cublasHandle_t blas = nullptr;
    auto* values = reinterpret_cast<float*>(x);
    const auto step = [&](unsigned t) {
      cublasSswap(blas, 1, values, 1, values + 2, 1);
      for (unsigned i = 0; i <= t % 3; ++i) launch(i, t, 1, 4);
      if (t % 50 == 0) read_back();
    };
    cublasCreate(&blas);
    step(0);
    time_loop("library", 4000, step);
    cublasDestroy(blas);
  }
  if (filter == "million") {
    std::size_t heap = 0;
    time_loop("million", 1'000'000, [&](unsigned t) {
      if (t == 100'000) heap = mallinfo2().uordblks;
      for (unsigned i = 0; i < 2; ++i) launch(next(), t, 1 + t % 16);
      if (t % 8 == 0) cudaDeviceSynchronize();
    });
    std::fprintf(stderr, "the heap grew by %td bytes\n",
                 static_cast<std::ptrdiff_t>(mallinfo2().uordblks - heap));
  }
}
