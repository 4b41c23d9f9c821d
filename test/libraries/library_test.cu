#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cufft.h>
#include <cusparse.h>

#include <cub/device/device_radix_sort.cuh>
#include <functional>
#include <random>

#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

using Words = Buffer<unsigned>;
using Call = std::function<void(cudaStream_t, unsigned* in, unsigned* out)>;

/// Words that are ordinary numbers as floats, and as pairs of bf16.
Words random_words(std::size_t n, unsigned seed) {
  std::mt19937 random{seed};
  std::vector<unsigned> words(n);
  for (unsigned& word : words) word = (random() & 0x807f807fU) | 0x3f003f00U;
  return {place(), words};
}

/// Captures a library call, and checks it bit for bit against a plain stream: as captured, cloned,
/// embedded, moved to other buffers in each of three ways, and inside a loop.
void check_like_plain_stream(std::size_t in_words, std::size_t out_words, const Call& call) {
  const Stream stream{place()};
  const std::array<Words, 2> in{random_words(in_words, 1), random_words(in_words, 2)};
  const std::array<Words, 2> out{Words{place(), out_words}, Words{place(), out_words}};
  const std::vector<unsigned> zeros(out_words, 0);
  std::array<std::vector<unsigned>, 2> expected;
  for (std::size_t i = 0; i < 2; ++i) {
    out[i].assign(zeros);
    call(stream.native_handle(), in[i].data(), out[i].data());
    expected[i] = out[i].to_vector(stream);
  }
  REQUIRE((expected[0] != expected[1]));

  GraphExec exec{place()};
  const auto matches = [&](const GraphDef& g, std::size_t i) {
    exec.update(g);
    out[i].assign(zeros);
    run(exec);
    return out[i].to_vector() == expected[i];
  };
  const auto captured = [&](const auto& from, const auto& to) {
    const GraphDef g;
    g.capture(call, from, to);
    return g;
  };

  const GraphDef g = captured(in[0], out[0]);
  CHECK(matches(g, 0));
  CHECK(exec.update(captured(in[1], out[1])).route == Route::patched);
  CHECK(matches(captured(in[1], out[1]), 1));
  exec = GraphExec{place()};
  CHECK(matches(g.clone(), 0));

  const Param<Words> from{in[0]};
  const Param<Words> to{out[0]};
  const GraphDef embedded;
  embedded.embed(captured(from, to));
  const GraphDef tasked;
  tasked.stream_task(call, from, to);
  const GraphDef looped;
  const auto passes = filled(1, 0U);
  const Condition again = looped.condition(1);
  const WhileNode loop = looped.while_loop(again);
  looped.fill(passes, 0U) >> loop;
  loop.body().capture(call, from, to) >> loop.body().for_each(1, CountTo{}, passes, 3, again);
  const auto check_moved = [&](const GraphDef& graph) {
    for (std::size_t i = 0; i < 2; ++i) {
      from.set(in[i]);
      to.set(out[i]);
      if (i == 1) CHECK(exec.update(graph).route == Route::patched);
      CHECK(matches(graph, i));
    }
  };
  SECTION("in a child and in a task") {
    check_moved(embedded);
    check_moved(tasked);
  }
  SECTION("in a loop") {
    check_moved(looped);
    CHECK(first_of(passes) == 3);
  }
}

struct Blas {
  Blas() { REQUIRE(cublasCreate(&handle) == CUBLAS_STATUS_SUCCESS); }
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;
  ~Blas() { cublasDestroy(handle); }

  cublasHandle_t handle = nullptr;
};

}  // namespace

TEST_CASE("a bf16 cuBLAS GEMM runs as on a plain stream", "[gpu]") {
  constexpr int n = 1024;
  const Blas blas;
  const Words weights = random_words(n * n / 2, 3);
  const Buffer<std::byte> workspace{place(), 32 << 20};
  const Call gemm = [&](cudaStream_t stream, unsigned* in, unsigned* out) {
    const float one = 1;
    const float zero = 0;
    cublasSetStream(blas.handle, stream);
    cublasSetWorkspace(blas.handle, workspace.data(), workspace.size());
    REQUIRE(cublasGemmEx(blas.handle, CUBLAS_OP_T, CUBLAS_OP_N, n, n, n, &one, weights.data(), CUDA_R_16BF, n,
                         in, CUDA_R_16BF, n, &zero, out, CUDA_R_16BF, n, CUBLAS_COMPUTE_32F,
                         CUBLAS_GEMM_DEFAULT) == CUBLAS_STATUS_SUCCESS);
  };
  check_like_plain_stream(n * n / 2, n * n / 2, gemm);

  // Its arguments reach the driver as one block. With those of a second call, it does that one's work.
  const Words in = random_words(n * n / 2, 1);
  const std::array out{filled(n * n / 2, 0U), filled(n * n / 2, 0U)};
  const GraphDef g;
  const auto kernel = g.capture(gemm, in, out[0]).tails().front().as<KernelNode>();
  const auto other = GraphDef{}.capture(gemm, in, out[1]).tails().front().as<KernelNode>();
  GraphExec exec = g.instantiate(place());
  run(exec);
  const std::vector<unsigned> product = out[0].to_vector();
  const std::vector<unsigned> zeros = out[1].to_vector();
  REQUIRE((product != zeros));
  out[0].assign(zeros);
  for (std::size_t i = 0; i < kernel.arg_count(); ++i) kernel.set_arg_bytes(i, other.arg_bytes(i));
  const UpdateReport report = exec.update(g);
  CHECK(report.route == Route::patched);
  CHECK(report.driver_calls == 1);
  run(exec);
  CHECK((out[0].to_vector() == zeros));
  CHECK((out[1].to_vector() == product));

  const std::array<std::byte, 3> too_few{};
  check_refused(Errc::bad_argument, {"argument 0", "3 were given"}, [&] { kernel.set_arg(0, too_few); });
  check_refused(Errc::bad_argument, {"argument 0", "3 were given"},
                [&] { kernel.set_arg_bytes(0, too_few); });
  const auto typed = g.for_each(1, Add{}, in, 1U);
  check_refused(Errc::bad_argument, {"argument 1", "set_arg"}, [&] { (void)typed.arg_bytes(1); });
  check_refused(Errc::bad_argument, {"argument 1", "set_arg"}, [&] { typed.set_arg_bytes(1, too_few); });
}

TEST_CASE("the alpha of a captured cuBLAS GEMM follows its Param", "[gpu]") {
  const int n = GENERATE(32, 512);
  const Blas blas;
  const auto ones = filled(static_cast<std::size_t>(n) * n, 1.F);
  const auto product = filled(ones.size(), 0.F);
  const Param<float> alpha{2};
  const GraphDef g;
  g.capture(
      [&](cudaStream_t stream, const float* a, float* c, float factor) {
        const float zero = 0;
        cublasSetStream(blas.handle, stream);
        return cublasSgemm(blas.handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &factor, a, n, a, n, &zero, c, n);
      },
      ones, product, passed_on(alpha));
  GraphExec exec{place()};
  exec.update(g);
  run(exec);
  CHECK(first_of(product) == static_cast<float>(2 * n));
  alpha.set(-3);
  exec.update(g);
  run(exec);
  CHECK(first_of(product) == static_cast<float>(-3 * n));
}

TEST_CASE("a cuBLAS dot with the default workspace runs as on a plain stream", "[gpu]") {
  constexpr int n = 1 << 20;
  const Blas blas;
  cublasSetPointerMode(blas.handle, CUBLAS_POINTER_MODE_DEVICE);
  const Call dot = [&](cudaStream_t stream, unsigned* in, unsigned* out) {
    const auto* x = reinterpret_cast<const float*>(in);
    cublasSetStream(blas.handle, stream);
    REQUIRE(cublasSdot(blas.handle, n, x, 1, x, 1, reinterpret_cast<float*>(out)) == CUBLAS_STATUS_SUCCESS);
  };
  check_like_plain_stream(n, 1, dot);
  const GraphDef g;
  CHECK(g.capture(dot, filled(n, 0U), filled(1, 0U)).heads().front().kind() == NodeKind::alloc);
}

TEST_CASE("a 2D cuFFT runs as on a plain stream", "[gpu]") {
  constexpr int n = 256;
  cufftHandle plan = 0;
  REQUIRE(cufftPlan2d(&plan, n, n, CUFFT_C2C) == CUFFT_SUCCESS);
  check_like_plain_stream(2 * n * n, 2 * n * n, [&](cudaStream_t stream, unsigned* in, unsigned* out) {
    cufftSetStream(plan, stream);
    REQUIRE(cufftExecC2C(plan, reinterpret_cast<cufftComplex*>(in), reinterpret_cast<cufftComplex*>(out),
                         CUFFT_FORWARD) == CUFFT_SUCCESS);
  });
  cufftDestroy(plan);
}

TEST_CASE("a cuSPARSE product runs as on a plain stream", "[gpu]") {
  constexpr int n = 4096;
  std::vector<int> starts;
  std::vector<int> columns;
  for (int row = 0; row < n; ++row) {
    starts.push_back(2 * row);
    columns.insert(columns.end(), {row / 2, n / 2 + row / 2});
  }
  starts.push_back(2 * n);
  const Buffer<int> row_starts{place(), starts};
  const Buffer<int> column_indices{place(), columns};
  const Words values = random_words(2 * n, 3);
  const Buffer<std::byte> workspace{place(), 1 << 20};
  cusparseHandle_t handle = nullptr;
  REQUIRE(cusparseCreate(&handle) == CUSPARSE_STATUS_SUCCESS);
  check_like_plain_stream(n, n, [&](cudaStream_t stream, unsigned* in, unsigned* out) {
    const float one = 1;
    const float zero = 0;
    cusparseSpMatDescr_t matrix = nullptr;
    cusparseDnVecDescr_t x = nullptr;
    cusparseDnVecDescr_t y = nullptr;
    cusparseCreateCsr(&matrix, n, n, 2 * n, row_starts.data(), column_indices.data(), values.data(),
                      CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
    cusparseCreateDnVec(&x, n, in, CUDA_R_32F);
    cusparseCreateDnVec(&y, n, out, CUDA_R_32F);
    cusparseSetStream(handle, stream);
    CHECK(cusparseSpMV(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, x, &zero, y, CUDA_R_32F,
                       CUSPARSE_SPMV_CSR_ALG2, workspace.data()) == CUSPARSE_STATUS_SUCCESS);
    cusparseDestroyDnVec(x);
    cusparseDestroyDnVec(y);
    cusparseDestroySpMat(matrix);
  });
  cusparseDestroy(handle);
}

TEST_CASE("a CUB sort runs as on a plain stream", "[gpu]") {
  constexpr int n = 1 << 18;
  const Buffer<std::byte> workspace{place(), 8 << 20};
  check_like_plain_stream(n, n, [&](cudaStream_t stream, unsigned* in, unsigned* out) {
    std::size_t bytes = workspace.size();
    REQUIRE(cub::DeviceRadixSort::SortKeys(workspace.data(), bytes, in, out, n, 0, 32, stream) ==
            cudaSuccess);
  });
}
