// Exits with 0 if cudag-auto is on and has seen the launch, whether or not there is a device.

#include <cudag/auto.h>

__global__ void nothing() {}

int main() {
  int devices = 0;
  cudaGetDeviceCount(&devices);
  void* arguments[]{nullptr};
  cudaLaunchKernel(nothing, 1, 1, arguments);
  const cudag_auto_counts counts = cudag_auto_stats();
  return counts.not_batched == 1 && counts.off == nullptr ? 0 : 1;
}
