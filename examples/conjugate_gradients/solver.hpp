#pragma once

#include <cusparse.h>

#include <vector>

#include "common/blas.hpp"

namespace example {

/// A sparse matrix in compressed rows.
struct Matrix {
  std::vector<int> row_starts{0};
  std::vector<int> columns;
  std::vector<double> values;
};

/// The numbers that pass from call to call. They stay on the device, so no call has to wait.
struct Scalars {
  double rr;
  double previous_rr;
  double pap;
  unsigned iterations;
  bool unfinished;
};

struct Start {
  __device__ void operator()(std::size_t i, const double* b, double* x, double* r, double* p,
                             Scalars* s) const {
    x[i] = 0;
    r[i] = p[i] = b[i];
    if (i == 0) *s = {0, 0, 0, 0, true};
  }
};

struct Descend {
  __device__ void operator()(std::size_t i, const double* p, const double* ap, double* x, double* r,
                             Scalars* s) const {
    const double alpha = s->rr / s->pap;
    if (!s->unfinished) return;
    x[i] += alpha * p[i];
    r[i] -= alpha * ap[i];
    if (i == 0) s->previous_rr = s->rr;
  }
};

struct Turn {
  static constexpr double tolerance = 1e-8;
  static constexpr unsigned most_iterations = 10'000;

  template <class Flag>
  __device__ void operator()(std::size_t i, const double* r, double* p, Scalars* s, Flag again) const {
    p[i] = r[i] + s->rr / s->previous_rr * p[i];
    if (i != 0) return;
    s->unfinished = s->unfinished && ++s->iterations < most_iterations && s->rr > tolerance * tolerance;
    again.set(s->unfinished);
  }
};

/// The steps of conjugate gradients for A x = b, as ordinary stream code. The stream that they are
/// given must be the solver's own, to which its library handles are bound.
class Solver {
 public:
  Solver(const Matrix& a, const std::vector<double>& b)
      : n_{static_cast<int>(b.size())},
        row_starts_{device_, a.row_starts},
        columns_{device_, a.columns},
        values_{device_, a.values},
        b_{device_, b} {
    check(cublasSetPointerMode(blas_.get(), CUBLAS_POINTER_MODE_DEVICE));
    check(cusparseSetStream(sparse_.get(), stream_.native_handle()));
    std::size_t bytes = 0;
    product(cusparseSpMV_bufferSize, &bytes);
    workspace_ = {device_, bytes};
    product(cusparseSpMV_preprocess, workspace_.data());
  }

  void start(cudaStream_t stream) const {
    queue_for_each(stream, n_, Start{}, b_.data(), x_.data(), r_.data(), p_.data(), scalars_.data());
    dot(r_, r_, &scalars_.data()->rr);
  }

  /// Queues `count` iterations. Each ends with `again.set(whether another is needed)` on the device,
  /// and one that was not needed leaves the solution alone.
  template <class Flag>
  void iterate(cudaStream_t stream, int count, Flag again) const {
    for (int i = 0; i < count; ++i) {
      product(cusparseSpMV, workspace_.data());
      dot(p_, ap_, &scalars_.data()->pap);
      queue_for_each(stream, n_, Descend{}, p_.data(), ap_.data(), x_.data(), r_.data(), scalars_.data());
      dot(r_, r_, &scalars_.data()->rr);
      queue_for_each(stream, n_, Turn{}, r_.data(), p_.data(), scalars_.data(), again);
    }
  }

  /// Waits for the solve, copies the solution to `x`, and gives the number of iterations.
  [[nodiscard]] unsigned finish(const cudag::Buffer<double>& x) const {
    check(cudaMemcpyAsync(x.data(), x_.data(), x_.size_bytes(), cudaMemcpyDefault, stream_.native_handle()));
    return scalars_.to_vector(stream_)[0].iterations;
  }

  [[nodiscard]] const cudag::Stream& stream() const { return stream_; }

 private:
  using Vector = cudag::Buffer<double>;
  using Sparse = Owned<cusparseHandle_t, cusparseDestroy>;
  using MatrixView = Owned<cusparseSpMatDescr_t, cusparseDestroySpMat>;
  using VectorView = Owned<cusparseDnVecDescr_t, cusparseDestroyDnVec>;

  /// Calls one of cuSPARSE's three functions for ap = A p, which differ only in their last argument.
  template <class F, class Last>
  void product(F call, Last last) const {
    const double one = 1;
    const double zero = 0;
    check(call(sparse_.get(), CUSPARSE_OPERATION_NON_TRANSPOSE, &one, a_view_.get(), p_view_.get(), &zero,
               ap_view_.get(), CUDA_R_64F, CUSPARSE_SPMV_ALG_DEFAULT, last));
  }

  void dot(const Vector& u, const Vector& v, double* result) const {
    check(cublasDdot(blas_.get(), n_, u.data(), 1, v.data(), 1, result));
  }

  cudag::Device device_ = cudag::Device::current();
  cudag::Stream stream_{device_};
  int n_;
  cudag::Buffer<int> row_starts_;
  cudag::Buffer<int> columns_;
  Vector values_;
  Vector b_;
  Vector x_{device_, n_};
  Vector r_{device_, n_};
  Vector p_{device_, n_};
  Vector ap_{device_, n_};
  cudag::Buffer<Scalars> scalars_{device_, {Scalars{}}};
  cudag::Buffer<std::byte> workspace_;

  Blas blas_{stream_};
  Sparse sparse_ = create<Sparse>(cusparseCreate);
  MatrixView a_view_ = create<MatrixView>(cusparseCreateCsr, n_, n_, values_.size(), row_starts_.data(),
                                          columns_.data(), values_.data(), CUSPARSE_INDEX_32I,
                                          CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_64F);
  VectorView p_view_ = create<VectorView>(cusparseCreateDnVec, n_, p_.data(), CUDA_R_64F);
  VectorView ap_view_ = create<VectorView>(cusparseCreateDnVec, n_, ap_.data(), CUDA_R_64F);
};

}  // namespace example
