// The snippets of docs/porting.md.

#include <cuda_runtime.h>

#include <functional>

#include "support/test.hpp"

namespace cudag::test::porting {
namespace {

__global__ void advect(float* u, float dt, int n) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < n) u[i] += dt;
}

void smooth(cudaStream_t stream, float* u, int n) { advect<<<(n + 255) / 256, 256, 0, stream>>>(u, 100, n); }

struct Model {
  float* u;
  void step(cudaStream_t stream, int t) const { advect<<<1, 1, 0, stream>>>(u, static_cast<float>(t), 1); }
};

// [snippet: run-steps]
void run_steps(cudaStream_t stream, int steps, const std::function<void(cudaStream_t, int)>& step) {
  cudag::Recorder recorder{stream, {.direct_steps = 1}};
  for (int t = 0; t < steps; ++t) {
    recorder.capture([&](cudaStream_t s) { step(s, t); });
    recorder.submit();
  }
}
// [end]

}  // namespace

TEST_CASE("the manual records stream code as it is", "[gpu]") {
  const Stream stream{place()};
  const auto u = filled(1, 0.0F);
  const Model model{u.data()};
  const int steps = 5;
  // [snippet: record-capture]
  Recorder recorder{stream, {.direct_steps = 1}};
  for (int t = 0; t < steps; ++t) {
    recorder.capture([&](cudaStream_t s) { model.step(s, t); });
    recorder.submit();
  }
  // [end]
  CHECK(u.to_vector(stream)[0] == 10);
  run_steps(stream.native_handle(), steps, [&](cudaStream_t s, int t) { model.step(s, t); });
  CHECK(u.to_vector(stream)[0] == 20);
}

TEST_CASE("the manual records typed calls", "[gpu]") {
  const Stream stream{place()};
  const int n = 1000;
  const auto u = filled(n, 0.0F);
  const Buffer<float> snapshot{Host{}, n};
  const Model model{u.data()};
  const int steps = 11;
  const float dt = 0.5F;
  // [snippet: record]
  Recorder recorder{stream};
  for (int t = 0; t < steps; ++t) {
    recorder.launch(grid_for(n, 256), advect, u, dt, n);
    recorder.stream_task(smooth, u, n);  // Stream code that depends on its arguments alone.
    recorder.capture([&](cudaStream_t s) { model.step(s, t); });
    if (t % 10 == 0) recorder.copy(snapshot, u);
    recorder.submit();
  }
  // [end]
  stream.sync();
  CHECK(snapshot.data()[0] == 11 * 100.5F + 55);
  CHECK(recorder.stats().steps == steps);
}

TEST_CASE("the manual replays the fixed part of a step", "[gpu]") {
  const Stream stream{place()};
  const int n = 1000;
  const auto field = filled(n, 0.0F);
  float* u = field.data();
  const Model model{u};
  const int steps = 5;
  Recorder recorder{stream};
  // [snippet: record-replay]
  for (int t = 0; t < steps; ++t) {
    recorder.replay(n, [&](cudaStream_t s) { smooth(s, u, n); });  // The same work for the same n.
    recorder.capture([&](cudaStream_t s) { model.step(s, t); });   // Other work at each step.
    recorder.submit();
  }
  // [end]
  CHECK(field.to_vector(stream)[0] == 510);
}

}  // namespace cudag::test::porting
