// The README's program: build a graph, run it, change one argument, and run it again.

// [snippet: first-graph]
#include <cstdio>
#include <cudag/cudag.hpp>
using namespace cudag;

struct Axpy {
  __host__ __device__ void operator()(std::size_t i, float a, const float* x, float* y) const {
    y[i] += a * x[i];
  }
};

int main() {
  const Location where = default_location();  // Device 0, or Host{} where there is none.
  const Buffer<float> x{where, 1024};
  const Buffer<float> y{where, 1024};
  const Stream stream{where};

  const GraphDef g;
  const auto axpy = g.for_each(1024, Axpy{}, 2.0F, x, y).named("axpy");
  (g.fill(x, 1.0F) | g.fill(y, 0.0F)) >> axpy >> g.host([] { std::puts("done"); });

  GraphExec exec = g.instantiate(where);
  exec.launch(stream);

  axpy.set_arg(0, 3.0F);
  exec.update(g);  // Route::patched: one driver call.
  exec.launch(stream);
  return y.to_vector(stream)[0] == 3.0F ? 0 : 1;
}
// [end]
