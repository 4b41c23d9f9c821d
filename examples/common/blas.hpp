#pragma once

#include <cublas_v2.h>

#include <cudag/cudag.hpp>

#include "common/cuda.hpp"

namespace example {

/// A cuBLAS handle for one stream. It has its own workspace, since cuBLAS would otherwise add
/// allocation nodes to each captured call.
class Blas {
 public:
  explicit Blas(const cudag::Stream& stream) : workspace_{stream.location(), workspace_bytes} {
    // In this order: setting the stream resets the workspace.
    check(cublasSetStream(get(), stream.native_handle()));
    check(cublasSetWorkspace(get(), workspace_.data(), workspace_.size()));
  }

  [[nodiscard]] cublasHandle_t get() const { return handle_.get(); }

 private:
  using Handle = Owned<cublasHandle_t, cublasDestroy>;
  static constexpr std::size_t workspace_bytes = std::size_t{32} << 20U;  // What cuBLAS advises for Hopper.

  cudag::Buffer<std::byte> workspace_;
  Handle handle_ = create<Handle>(cublasCreate);
};

}  // namespace example
