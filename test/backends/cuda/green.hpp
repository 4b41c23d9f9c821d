#pragma once

#include "cuda/raw.hpp"

namespace cudag::test {

/// A stream that keeps to a few multiprocessors of device 0.
class GreenStream {
 public:
  GreenStream() {
    constexpr unsigned fewest = 16;
    CUdevResource all{};
    CUdevResourceDesc description = nullptr;
    unsigned groups = 1;
    REQUIRE(cudaFree(nullptr) == cudaSuccess);
    REQUIRE(DRIVER(cuDeviceGetDevResource)(0, &all, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuDevSmResourceSplitByCount)(&part_, &groups, &all, nullptr, 0, fewest) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuDevResourceGenerateDesc)(&description, &part_, 1) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuGreenCtxCreate)(&context_, description, 0, CU_GREEN_CTX_DEFAULT_STREAM) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuGreenCtxStreamCreate)(&stream, context_, CU_STREAM_NON_BLOCKING, 0) == CUDA_SUCCESS);
  }
  GreenStream(const GreenStream&) = delete;
  GreenStream& operator=(const GreenStream&) = delete;
  ~GreenStream() {
    cudaStreamDestroy(stream);
    destroy_(context_);
  }

  [[nodiscard]] unsigned multiprocessors() const noexcept { return part_.sm.smCount; }

  CUstream stream = nullptr;

 private:
  CUdevResource part_{};
  CUgreenCtx context_ = nullptr;
  decltype(&cuGreenCtxDestroy) destroy_ = DRIVER(cuGreenCtxDestroy);
};

}  // namespace cudag::test
