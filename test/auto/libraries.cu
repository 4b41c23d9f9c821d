#include <cuda.h>
#include <thrust/execution_policy.h>
#include <thrust/reverse.h>

#include "calls.hpp"

#ifdef CUDAG_TEST_LIBRARIES
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>
#include <cusparse.h>
#endif
#ifdef CUDAG_TEST_NCCL
#include <nccl.h>
#endif

namespace {

/// Makes a handle once. It lasts until exit.
template <class Handle, class Make>
Handle made_by(Make make) {
  Handle handle{};
  MUST(make(&handle));
  return handle;
}

void fill_by_driver(unsigned* words, int count, cudaStream_t stream) {
  static const auto fill = reinterpret_cast<decltype(&cuMemsetD32Async)>(made_by<void*>([](void** function) {
    return cudaGetDriverEntryPointByVersion("cuMemsetD32Async", function, 12000, cudaEnableLegacyStream);
  }));
  MUST(fill(reinterpret_cast<CUdeviceptr>(words), 77, count / 2, stream));
}

#ifdef CUDAG_TEST_LIBRARIES
void swap_halves(float* values, int count, cudaStream_t stream) {
  static const auto blas = made_by<cublasHandle_t>(cublasCreate);
  MUST(cublasSetStream(blas, stream));
  MUST(cublasSswap(blas, count / 2, values, 1, values + count / 2, 1));
}

void draw(unsigned* words, int count, cudaStream_t stream) {
  static const auto generator = made_by<curandGenerator_t>(
      [](curandGenerator_t* made) { return curandCreateGenerator(made, CURAND_RNG_PSEUDO_PHILOX4_32_10); });
  MUST(curandSetStream(generator, stream));
  MUST(curandGenerate(generator, words, count / 2));
}

void transform(float* values, cudaStream_t stream) {
  static const auto plan =
      made_by<cufftHandle>([](cufftHandle* made) { return cufftPlan1d(made, 8, CUFFT_C2C, 1); });
  auto* pairs = reinterpret_cast<cufftComplex*>(values);
  MUST(cufftSetStream(plan, stream));
  MUST(cufftExecC2C(plan, pairs, pairs, CUFFT_FORWARD));
}

void expand_rows(int* words, cudaStream_t stream) {
  static const auto sparse = made_by<cusparseHandle_t>(cusparseCreate);
  static const auto rows = made_by<int*>([](int** made) {
    const int starts[]{0, 2, 5, 8};
    MUST(cudaMalloc(made, sizeof starts));
    MUST(cudaMemcpy(*made, starts, sizeof starts, cudaMemcpyDefault));
    return cudaDeviceSynchronize();
  });
  MUST(cusparseSetStream(sparse, stream));
  MUST(cusparseXcsr2coo(sparse, rows, 8, 3, words, CUSPARSE_INDEX_BASE_ZERO));
}
#endif

}  // namespace

void call_library(unsigned which, unsigned* words, int count, cudaStream_t stream) {
  switch (which % 7) {
#ifdef CUDAG_TEST_LIBRARIES
    case 0:
      return swap_halves(reinterpret_cast<float*>(words), count, stream);
    case 1:
      return draw(words, count, stream);
    case 2:
      return transform(reinterpret_cast<float*>(words), stream);
    case 3:
      return expand_rows(reinterpret_cast<int*>(words), stream);
#endif
#ifdef CUDAG_TEST_NCCL
    case 4: {
      static const auto alone =
          made_by<ncclComm_t>([](ncclComm_t* made) { return ncclCommInitAll(made, 1, nullptr); });
      return MUST(ncclAllReduce(words, words + count / 2, count / 2, ncclUint32, ncclSum, alone, stream));
    }
#endif
    case 5:
      return fill_by_driver(words, count, stream);
    default:
      thrust::reverse(thrust::cuda::par.on(stream), words, words + count);
  }
}
