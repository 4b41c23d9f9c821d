#include "cuda/green.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__global__ void sum_late(const volatile int* x, int count, int* sum) {
  dawdle(50'000'000);
  for (int i = 0; i < count; ++i) *sum += x[i];
}

}  // namespace

TEST_CASE("stream 0 is the legacy stream in a file without the per-thread flag") {
  CHECK(Stream{cudaStream_t{}}.native_handle() == nullptr);
}

TEST_CASE("every launch into a captured stream is refused, and the capture survives", "[gpu]") {
  const auto sum = filled(1, 0U);
  const Stream stream{place()};
  const GraphDef g;
  g.for_each(1, Add{}, sum, 1);
  GraphExec never = g.instantiate(place());
  GraphExec before = g.instantiate(place());
  GraphExec empty{place()};
  before.launch(stream);
  stream.sync();

  const GraphDef outer;
  outer.capture({.stream = stream, .mode = CaptureMode::global}, [&](cudaStream_t s) {
    for (GraphExec* exec : {&never, &before, &empty}) {
      check_refused(Errc::capture, {"being captured", "embed"}, [&] { exec->launch(s); });
      check_refused(Errc::capture, {"being captured"}, [&] { exec->upload(stream); });
    }
    CHECK(Stream{s}.location() == place());
    put<<<1, 1, 0, s>>>(sum.data(), 5U);
  });
  CHECK(first_of(sum) == 1);
  run(outer);
  CHECK(first_of(sum) == 5);
}

TEST_CASE("a launch works in a green context's stream, and runs nothing in another context's", "[gpu]") {
  const auto sum = filled(1, 0U);
  const GraphDef g;
  g.for_each(1, Add{}, sum, 1);
  GraphExec exec = g.instantiate(place());
  const GreenStream green;
  exec.launch(green.stream);
  CHECK(sum.to_vector(green.stream)[0] == 1);

  CUcontext other = nullptr;
  CUstream foreign = nullptr;
#if CUDA_VERSION >= 13000
  REQUIRE(DRIVER(cuCtxCreate)(&other, nullptr, 0, 0) == CUDA_SUCCESS);
#else
  REQUIRE(reinterpret_cast<decltype(&cuCtxCreate_v4)>(driver_function("cuCtxCreate"))(&other, nullptr, 0,
                                                                                      0) == CUDA_SUCCESS);
#endif
  REQUIRE(DRIVER(cuStreamCreate)(&foreign, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS);
  check_refused(Errc::bad_argument, {"another context"}, [&] { exec.launch(foreign); });
  check_refused(Errc::capture, {"context"}, [&] {
    CUcontext popped = nullptr;
    GraphDef{}.capture({.stream = foreign}, [&](cudaStream_t s) {
      DRIVER(cuCtxPushCurrent)(other);
      put<<<1, 1, 0, s>>>(sum.data(), 5U);
      DRIVER(cuCtxPopCurrent)(&popped);
    });
  });
  CHECK(DRIVER(cuCtxDestroy)(other) == CUDA_SUCCESS);
  run(exec);
  CHECK(first_of(sum) == 2);
}

TEST_CASE("a discard in the legacy stream waits for blocking streams", "[gpu]") {
  constexpr int count = 1 << 12;
  const ManagedBuffer<int> x{count};
  const auto sum = filled(1, 0);
  cudaStream_t blocking = nullptr;
  REQUIRE(cudaStreamCreate(&blocking) == cudaSuccess);
  x.assign(std::vector<int>(count, 1));
  sum_late<<<1, 1, 0, blocking>>>(x.data(), count, sum.data());
  if (x.discard(cudaStreamLegacy) == Hint::skipped) WARN("skipped: the driver does not discard");
  CHECK(sum.to_vector(blocking)[0] == count);
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
  cudaStreamDestroy(blocking);
}
