#pragma once

#ifdef CUDAG_TEST_BLAS
#include <cublas_v2.h>
#endif

#include <numeric>

#include "record/step_kernels.hpp"

// The calls of random steps, and the oracle: the same calls in a plain stream, or in loops on the host.
// It shares no code with cudag.

namespace cudag::test::steps {

inline constexpr unsigned row_count = 6;
inline constexpr unsigned row_words = 64;

enum class What : unsigned char {
  // These have a host form.
  each,
  each_lambda,
  each_raw,
  each_param,
  each_2d,
  each_value_at,
  copy,
  pitched_copy,
  fill,
  upload,
  digest,
  embed,
  replace,
  set_shared,  ///< Sets the Param that later calls of the step take.
  round_trip,  ///< Reads a row, and writes another, with calls that wait for the stream.
  temporary,   ///< Copies through a buffer that is allocated and freed in stream order.
  other_exec,  ///< Launches an exec in the stream.
  // Typed calls for a device.
  launch,
  launch_kernel,
  launch_pack,
  stash,  ///< Swaps a row with memory that a capture allocated, in this step or an earlier one.
  // Stream code, as a task or in a capture.
  chevrons,
  cluster,
  early_start,
  many,
  move,
  fork,
  scratch,
  blas_swap,
  blas_dot,
  count,
};

struct Call {
  What what;
  unsigned to;
  unsigned from;  ///< Another row.
  unsigned n;     ///< 2 to `row_words`, and even.
  unsigned value;
  unsigned way;  ///< For stream code: a task, a task with a Param, or a capture, which takes in the next too.
};

/// What stream code needs besides rows.
class Tools {
 public:
  explicit Tools([[maybe_unused]] cudaStream_t stream) {
#ifdef CUDAG_TEST_BLAS
    std::vector<float> values(floats_.size());
    std::iota(values.begin(), values.end(), 0.5F);
    floats_.assign(values);
    REQUIRE(cublasCreate(&blas_) == CUBLAS_STATUS_SUCCESS);
    cublasSetStream(blas_, stream);
    cublasSetPointerMode(blas_, CUBLAS_POINTER_MODE_DEVICE);
#endif
  }
  Tools(const Tools&) = delete;
  Tools& operator=(const Tools&) = delete;
#ifdef CUDAG_TEST_BLAS
  ~Tools() { cublasDestroy(blas_); }
#endif

  static void queue(cudaStream_t stream, const Tools* tools, What what, unsigned* to, unsigned* from,
                    unsigned n, unsigned value) {
    const unsigned half = n / 2;
    cudaLaunchAttribute attribute{};
    const cudaLaunchConfig_t config{8, 8, 0, stream, &attribute, has_clusters() ? 1U : 0U};
    switch (what) {
      case What::cluster:
        attribute.id = cudaLaunchAttributeClusterDimension;
        attribute.val.clusterDim = {1U << (n / 2 % 3), 1, 1};
        return must(cudaLaunchKernelEx(&config, stir, to, from, value, n));
      case What::early_start:
        attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attribute.val.programmaticStreamSerializationAllowed = 1;
        stir<<<8, 8, 0, stream>>>(from, to, value, n);
        return must(cudaLaunchKernelEx(&config, stir, to, from, value, n));
      case What::many: {
        cudaStream_t side = value % 2 == 0 ? stream : tools->fork_.leave(stream);
        for (unsigned i = 0; i < 30; ++i)
          stir<<<2, 32, 0, side>>>(i % 2 == 0 ? to : from, i % 2 == 0 ? from : to, value, n);
        if (side != stream) tools->fork_.join(stream);
        return;
      }
      case What::move:
        must(cudaMemcpyAsync(to, from, n * sizeof *to, cudaMemcpyDefault, stream));
        return must(cudaMemsetAsync(from, static_cast<int>(value), half, stream));
      case What::fork:
        stir<<<1, 32, 0, tools->fork_.leave(stream)>>>(to, from, value, half);
        stir<<<1, 32, 0, stream>>>(to + half, from, value + 1, half);
        return tools->fork_.join(stream);
      case What::scratch: {
        unsigned* scratch = nullptr;
        must(cudaMallocAsync(&scratch, n * sizeof *to, stream));
        must(cudaMemcpyAsync(scratch, from, n * sizeof *to, cudaMemcpyDefault, stream));
        stir<<<2, 32, 0, stream>>>(scratch, to, value, n);
        stir<<<2, 32, 0, stream>>>(to, scratch, value, n);
        return must(cudaFreeAsync(scratch, stream));
      }
#ifdef CUDAG_TEST_BLAS
      case What::blas_swap:
      case What::blas_dot: {
        auto* out = reinterpret_cast<float*>(to);
        const float* in = tools->floats_.data();
        const int length = static_cast<int>(n);
        const cublasStatus_t status =
            what == What::blas_dot
                ? cublasSdot(tools->blas_, 1000 * length, in, 1, in + value % 7, 1, out)
                : cublasSswap(tools->blas_, length, out, 1, reinterpret_cast<float*>(from), 1);
        if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error{"cuBLAS failed"};
        return;
      }
#endif
      default:
        stir<<<(n + 7) / 8, 8, 0, stream>>>(to, from, value, n);
    }
  }

 private:
  Fork fork_;
#ifdef CUDAG_TEST_BLAS
  cublasHandle_t blas_ = nullptr;
  Buffer<float> floats_{Device{0}, 1000 * row_words + 8};
#endif
};

inline void stash(cudaStream_t stream, unsigned*& stashed, unsigned* row) {
  constexpr std::size_t bytes = row_words * sizeof *row;
  unsigned* old = stashed;
  must(cudaMallocAsync(&stashed, bytes, stream));
  must(cudaMemcpyAsync(stashed, row, bytes, cudaMemcpyDefault, stream));
  if (old == nullptr) return;
  must(cudaMemcpyAsync(row, old, bytes, cudaMemcpyDefault, stream));
  must(cudaFreeAsync(old, stream));
}

inline void add_digest(const unsigned* row, unsigned* digest) {
  for (unsigned i = 0; i < row_words; ++i) *digest = 31 * *digest + row[i];
}

static __global__ void stir_all(unsigned* to, const unsigned* from, unsigned value, const unsigned* more) {
  Stir{}(threadIdx.x, to, from, value + (more != nullptr ? *more : 0));
}
static __global__ void digest_row(const unsigned* row, unsigned* digest) {
  for (unsigned i = 0; i < row_words; ++i) *digest = 31 * *digest + row[i];
}

/// The rows, and after them the digest.
class PlainSteps {
 public:
  static constexpr unsigned words = row_count * row_words + 1;

  explicit PlainSteps(bool on_device) : cells_{on_host_.data()} {
    if (!on_device) return;
    must(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    must(cudaMalloc(&cells_, words * sizeof *cells_));
    must(cudaMemsetAsync(cells_, 0, words * sizeof *cells_, stream_));
    tools_.emplace(stream_);
    // cuBLAS sets itself up at its first call.
    Tools::queue(stream_, &*tools_, What::blas_dot, cells_, cells_ + row_words, 2, 0);
    must(cudaMemsetAsync(cells_, 0, words * sizeof *cells_, stream_));
  }
  PlainSteps(const PlainSteps&) = delete;
  PlainSteps& operator=(const PlainSteps&) = delete;
  ~PlainSteps() {
    if (!tools_) return;
    for (unsigned* stashed : stashed_) cudaFreeAsync(stashed, stream_);
    cudaStreamSynchronize(stream_);
    cudaFree(cells_);
    cudaStreamDestroy(stream_);
  }

  /// `shared` is the value of the step's Param.
  void run(const Call& call, unsigned& shared) {
    unsigned* to = cells_ + std::size_t{call.to} * row_words;
    unsigned* from = cells_ + std::size_t{call.from} * row_words;
    const auto [n, value] = std::pair{call.n, call.value};
    std::vector<unsigned> values(n, value);
    switch (call.what) {
      case What::each:
      case What::each_lambda:
      case What::each_raw:
      case What::each_2d:
      case What::other_exec:
        return stir_row(to, from, n, value);
      case What::each_param:
        return stir_row(to, from, n, shared);
      case What::each_value_at:
        return stir_row(to, from, n, 0, from + 1);
      case What::embed:
        for (unsigned pass = 0; pass < 1 + call.way; ++pass) stir_row(to, from, n, value);
        return;
      case What::set_shared:
        shared = value;
        return;
      case What::copy:
      case What::round_trip:
      case What::temporary:
        return copy(to, from, n);
      case What::pitched_copy:
        copy(to, from, n / 2);
        return copy(to + row_words / 2, from + row_words / 2, n / 2);
      case What::fill:
      case What::upload:
        return copy(to, values.data(), n);
      case What::digest:
        if (tools_) return digest_row<<<1, 1, 0, stream_>>>(from, cells_ + words - 1);
        return add_digest(from, cells_ + words - 1);
      case What::replace:
        return;
      case What::stash:
        return stash(stream_, stashed_[call.to], to);
      default:
        const bool takes_param = call.what >= What::chevrons && call.way == 1;
        Tools::queue(stream_, &*tools_, call.what, to, from, n, takes_param ? shared : value);
    }
  }

  [[nodiscard]] std::vector<unsigned> cells() {
    if (tools_) {
      must(cudaMemcpyAsync(on_host_.data(), cells_, words * sizeof *cells_, cudaMemcpyDefault, stream_));
      must(cudaStreamSynchronize(stream_));
    }
    return on_host_;
  }

 private:
  void stir_row(unsigned* to, const unsigned* from, unsigned n, unsigned value,
                const unsigned* more = nullptr) {
    if (tools_) return stir_all<<<1, n, 0, stream_>>>(to, from, value, more);
    for (unsigned i = 0; i < n; ++i) to[i] = 3 * to[i] + from[i] + value + (more != nullptr ? *more : 0);
  }
  void copy(unsigned* to, const unsigned* from, unsigned n) {
    if (tools_) return must(cudaMemcpyAsync(to, from, n * sizeof *to, cudaMemcpyDefault, stream_));
    std::copy_n(from, n, to);
  }

  std::vector<unsigned> on_host_ = std::vector<unsigned>(words);
  unsigned* cells_;
  std::array<unsigned*, row_count> stashed_{};
  cudaStream_t stream_ = nullptr;
  std::optional<Tools> tools_;
};

}  // namespace cudag::test::steps
