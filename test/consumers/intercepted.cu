// Linked with cudag-intercept. Without a GPU, it shows only that the link works.

#include <cudag/recorder.hpp>

__global__ void add(int* sum, int term) { *sum += term; }

int main() {
  using namespace cudag;
  if (Device::count() == 0) return 0;
  const Stream stream{Device{0}};
  const Buffer<int> sum{Device{0}, {0}};
  Recorder recorder{stream};
  for (int t = 1; t <= 3; ++t) {
    recorder.capture([&](cudaStream_t s) { add<<<1, 1, 0, s>>>(sum.data(), t); });
    recorder.submit();
  }
  // A launch that was really captured would have been updated whole.
  return sum.to_vector(stream)[0] == 6 && recorder.stats().patched == 2 ? 0 : 1;
}
