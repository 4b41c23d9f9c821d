// The program of docs/first-graph.md.

#include "../common/place.hpp"

// [snippet: tutorial-functors]
#include <cudag/cudag.hpp>
#include <iostream>
using namespace cudag;

struct Axpy {
  __host__ __device__ void operator()(std::size_t i, float a, const float* x, float* y) const {
    y[i] += a * x[i];
  }
};

struct Square {
  __host__ __device__ void operator()(std::size_t i, float* y) const { y[i] *= y[i]; }
};
// [end]

int main(int argc, char** argv) {
  const Location where = chosen_place(argc, argv);
  // [snippet: tutorial-memory]
  const Stream stream{where};
  const Buffer<float> x{where, 4};
  const Buffer<float> y{where, 4};
  const Buffer<float> result{Host{}, 4};
  // [end]

  // [snippet: tutorial-build]
  GraphDef g;
  FillNode ones = g.fill(x, 1.0F).named("ones");
  FillNode zeros = g.fill(y, 0.0F).named("zeros");
  KernelNode axpy = g.for_each(4, Axpy{}, 2.0F, x, y).named("axpy");
  CopyNode download = g.copy(result, y).named("download");
  (ones | zeros) >> axpy >> download;
  // [end]

  // [snippet: tutorial-draw]
  std::cout << to_mermaid(g, {.left_to_right = true});
  // [end]

  // [snippet: tutorial-run]
  GraphExec exec = g.instantiate(where);
  const auto run = [&] {
    exec.launch(stream);
    stream.sync();
    for (float value : result.to_vector()) std::cout << value << ' ';
    std::cout << '\n';
  };
  run();
  // [end]
  if (result.to_vector() != std::vector(4, 2.0F)) return 1;

  // [snippet: tutorial-values]
  axpy.set_arg(0, 3.0F);
  axpy.set_count(2);
  zeros.set_value(1.0F);
  std::cout << exec.update(g) << '\n';
  run();
  // [end]
  if (result.to_vector() != std::vector{4.0F, 4.0F, 1.0F, 1.0F}) return 1;

  // [snippet: tutorial-mistake]
  KernelNode square = g.for_each(4, Square{}, y).named("square");
  axpy >> square;
  try {
    exec.update(g);
  } catch (const Error& error) {
    std::cout << error.what() << '\n';
  }
  // [end]
  if (g.hazards().size() != 1) return 1;

  // [snippet: tutorial-shape]
  download.pred() = {square};
  exec.update(g);
  run();
  // [end]
  if (result.to_vector() != std::vector{16.0F, 16.0F, 1.0F, 1.0F}) return 1;

  // [snippet: tutorial-remove]
  square.bypass();
  std::cout << exec.update(g) << '\n';
  run();
  // [end]
  return result.to_vector() == std::vector{4.0F, 4.0F, 1.0F, 1.0F} ? 0 : 1;
}
