#pragma once

#include <cublas_v2.h>
#include <cusolverDn.h>

#include <stdexcept>

#include "support/test.hpp"

namespace cudag::test {

/// The Cholesky factorization of a matrix in column-major tiles, as tasks without any edge.
class TiledCholesky {
 public:
  static constexpr int tiles = 5;
  static constexpr int side = 64;
  static constexpr int order = tiles * side;

  TiledCholesky() {
    check(cublasCreate(&blas_));
    check(cusolverDnCreate(&solver_));
  }
  TiledCholesky(const TiledCholesky&) = delete;
  TiledCholesky& operator=(const TiledCholesky&) = delete;
  ~TiledCholesky() {
    cusolverDnDestroy(solver_);
    cublasDestroy(blas_);
  }

  /// Where an element lies in a tiled matrix.
  static std::size_t place_of(int row, int column) {
    const int index = (row / side * tiles + column / side) * side * side + column % side * side + row % side;
    return static_cast<std::size_t>(index);
  }

  /// Factors a plain column-major matrix of `n` rows.
  void factor(cudaStream_t stream, int n, double* matrix, double* scratch, int* info) const {
    check(cusolverDnSetStream(solver_, stream));
    check(cusolverDnDpotrf(solver_, CUBLAS_FILL_MODE_LOWER, n, matrix, n, scratch, scratch_size(n), info));
  }

  [[nodiscard]] int scratch_size(int n) const {
    int size = 0;
    check(cusolverDnDpotrf_bufferSize(solver_, CUBLAS_FILL_MODE_LOWER, n, nullptr, n, &size));
    return size;
  }

  [[nodiscard]] GraphDef describe(const Buffer<double>& matrix, const Buffer<int>& info) const {
    const auto tile = [&](int row, int column) {
      return matrix.slice(place_of(row * side, column * side), std::size_t{side} * side);
    };
    const auto potrf = [this](cudaStream_t stream, double* a, double* scratch, int* status) {
      factor(stream, side, a, scratch, status);
    };
    const auto trsm = [this](cudaStream_t stream, const double* l, double* a) {
      check(cublasDtrsm(blas_in(stream), CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_LOWER, CUBLAS_OP_T,
                        CUBLAS_DIAG_NON_UNIT, side, side, &one, l, side, a, side));
    };
    const auto gemm = [this](cudaStream_t stream, const double* a, const double* b, double* c) {
      check(cublasDgemm(blas_in(stream), CUBLAS_OP_N, CUBLAS_OP_T, side, side, side, &minus_one, a, side, b,
                        side, &one, c, side));
    };
    const Buffer<double> scratch{place(), scratch_size(side)};
    const GraphDef g;
    for (int k = 0; k < tiles; ++k) {
      g.stream_task(potrf, tile(k, k), scratch, info.slice(k, 1));
      for (int i = k + 1; i < tiles; ++i) g.stream_task(trsm, tile(k, k), tile(i, k));
      for (int i = k + 1; i < tiles; ++i) {
        for (int j = k + 1; j <= i; ++j) g.stream_task(gemm, tile(i, k), tile(j, k), tile(i, j));
      }
    }
    return g;
  }

 private:
  static constexpr double one = 1;
  static constexpr double minus_one = -1;

  template <class Status>
  static void check(Status status) {
    if (status != Status{}) throw std::runtime_error{"a library call gave status " + std::to_string(status)};
  }

  [[nodiscard]] cublasHandle_t blas_in(cudaStream_t stream) const {
    check(cublasSetStream(blas_, stream));
    return blas_;
  }

  cublasHandle_t blas_ = nullptr;
  cusolverDnHandle_t solver_ = nullptr;
};

}  // namespace cudag::test
