// The README's two pieces of code, run and checked.

#include <cudag/cudag.hpp>
#include <iostream>

#include "../common/place.hpp"

using namespace cudag;

namespace {

constexpr int n = 1024;

__global__ void advect(float* u, float dt, int count) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < count) u[i] += dt;
}

/// Stands for any code that queues work in a stream.
void forcing(cudaStream_t stream, float* u, int t) {
  advect<<<1, 1, 0, stream>>>(u, static_cast<float>(t), 1);
}

struct Axpy {
  __host__ __device__ void operator()(std::size_t i, float a, const float* x, float* y) const {
    y[i] += a * x[i];
  }
};

bool record_a_loop(const Stream& stream) {
  const Buffer<float> u{stream.location(), std::vector(n, 0.0F)};
  const Buffer<float> snapshot{Host{}, n};
  const float dt = 0.5F;
  // [snippet: readme-recorder]
  Recorder recorder{stream};
  for (int t = 0; t <= 100; ++t) {
    recorder.launch(grid_for(n, 256), advect, u, dt, n);                 // Compared with the last step.
    recorder.capture([&](cudaStream_t s) { forcing(s, u.data(), t); });  // Any stream code.
    if (t % 10 == 0) recorder.copy(snapshot, u);                         // Another shape, also kept.
    recorder.submit();                                                   // One graph launch.
  }
  // [end]
  stream.sync();
  std::cout << "recorded " << recorder.stats().steps << " steps: u[0] = " << snapshot.data()[0] << '\n';
  return snapshot.data()[0] == 101 * dt + 5050;
}

bool edit_a_graph(const Stream& stream) {
  const Location where = stream.location();
  const Buffer<float> x{where, n};
  const Buffer<float> y{where, n};
  // [snippet: readme-graph]
  GraphDef g;
  KernelNode axpy = g.for_each(n, Axpy{}, 2.0F, x, y);
  (g.fill(x, 1.0F) | g.fill(y, 0.0F)) >> axpy;
  GraphExec exec = g.instantiate(where);

  axpy.set_arg(0, 3.0F);                                  // Change an argument,
  axpy.succ().insert(g.for_each(n, Axpy{}, 1.0F, x, y));  // or the shape,
  exec.launch(g, stream);                                 // and cudag works out the driver calls.
  // [end]
  const float first = y.to_vector(stream)[0];
  std::cout << "edited a graph on " << where << ": y[0] = " << first << '\n';
  return first == 4;
}

}  // namespace

int main(int argc, char** argv) {
  const Stream stream{chosen_place(argc, argv)};
  if (!edit_a_graph(stream)) return 1;
  if (stream.location().is_device()) return record_a_loop(stream) ? 0 : 1;
  std::cout << "skipped the recorded loop: __global__ kernels and captures need a GPU\n";
}
