#pragma once

#include "support/test.hpp"

// Code for the tests to compile, load and ask about.

namespace cudag::test {

inline constexpr std::string_view store_source = R"(
  __device__ unsigned calls;
  extern "C" __global__ void store(unsigned* word, unsigned value) { *word = value; ++calls; }
  extern "C" __global__ void add(unsigned* word, unsigned char a, long long b) { *word = a + b; })";

[[maybe_unused]] static __global__ void through_shared(unsigned* word, unsigned last) {
  extern __shared__ unsigned words[];
  words[last] = last;
  __syncthreads();
  *word = words[last];
}

[[maybe_unused]] static __global__ void __launch_bounds__(128) with_table(unsigned* word) {
  __shared__ unsigned table[256];
  table[threadIdx.x] = *word;
  __syncthreads();
  *word = table[*word % 128];
}

[[maybe_unused]] static __global__ void count_visits(unsigned* visits, std::size_t n) {
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) ++visits[i];
}

[[maybe_unused]] static __global__ void nothing() {}

}  // namespace cudag::test
