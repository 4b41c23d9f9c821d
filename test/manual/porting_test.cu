// The snippets of "Porting stream code".

#include <cuda_runtime.h>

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
    recorder.launch(grid_for(n, 256), advect, u, dt, n);          // Compared with the last step's call.
    recorder.stream_task(smooth, u, n);                           // Captured only for new arguments.
    recorder.capture([&](cudaStream_t s) { model.step(s, t); });  // Any stream code.
    if (t % 10 == 0) recorder.copy(snapshot, u);                  // Another shape, which is kept too.
    recorder.submit();                                            // One graph launch.
  }
  // [end]
  stream.sync();
  CHECK(snapshot.data()[0] == 11 * 100.5F + 55);
  CHECK(recorder.stats().rebuilt == 2);
}

}  // namespace cudag::test::porting
