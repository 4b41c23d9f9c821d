#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include "support/catch.hpp"

/// A function of the driver, which the tests do not link.
#define DRIVER(name) reinterpret_cast<decltype(&(name))>(cudag::test::driver_function(#name))

namespace cudag::test {

inline void* driver_function(const char* name) {
  void* function = nullptr;
  REQUIRE(cudaGetDriverEntryPointByVersion(name, &function, CUDA_VERSION, cudaEnableDefault) == cudaSuccess);
  return function;
}

}  // namespace cudag::test
