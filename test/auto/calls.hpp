#pragma once

// A C++17 program with no word of cudag. compare.py runs it with and without cudag-auto, and compares what it
// prints.

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>

#define MUST(call) must(static_cast<int>(call), #call)

inline void must(int status, const char* call) {
  if (status == 0) return;
  std::printf("%s gave %d\n", call, status);
  std::fflush(stdout);
  std::_Exit(1);
}

/// Each changes some of `count` words in `stream`, in a way that depends on what they were.
void call_library(unsigned which, unsigned* words, int count, cudaStream_t stream);
void call_own_library(unsigned* words, int count, cudaStream_t stream);

/// This is in a file of its own, since a wait may poll only after kernels of files that never print.
void print_in_kernel(int number);

/// Prints a hash of all that a random sequence of calls has let the host see.
void run_random_program(unsigned seed, int calls);
