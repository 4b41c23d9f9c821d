#include <cudag/cudag.hpp>

struct Square {
  __host__ __device__ void operator()(std::size_t i, int* x) const { x[i] *= x[i]; }
};

int main() {
  const cudag::Location where = cudag::Host{};
  const cudag::Buffer<int> x{where, 4};
  const cudag::GraphDef g;
  g.fill(x, 7) >> g.for_each(4, Square{}, x);

  const cudag::Stream stream{where};
  g.instantiate(where).launch(stream);
  stream.sync();
  return x.to_vector()[3] == 49 ? 0 : 1;
}
