#include "calls.hpp"

__global__ void mix_in_library(unsigned* words, int count) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < count) words[i] = words[i] * 11 + 5;
}

void call_own_library(unsigned* words, int count, cudaStream_t stream) {
  mix_in_library<<<(count + 127) / 128, 128, 0, stream>>>(words, count);
}

extern "C" void call_plugin(unsigned* words) { call_own_library(words, 1, nullptr); }
