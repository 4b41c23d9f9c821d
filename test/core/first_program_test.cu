#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct Axpy {
  __host__ __device__ void operator()(std::size_t i, float a, const float* x, float* y) const {
    y[i] += a * x[i];
  }
};

}  // namespace

TEST_CASE("a changed argument reaches the next launch in one driver call") {
  const Buffer<float> x{place(), 1024};
  const Buffer<float> y{place(), 1024};
  int runs = 0;

  const GraphDef g;
  const auto ones = g.fill(x, 1.0F);
  const auto zeros = g.fill(y, 0.0F);
  const auto axpy = g.for_each(1024, Axpy{}, 2.0F, x, y).named("axpy");
  const auto done = g.host([&runs] { ++runs; });
  (ones | zeros) >> axpy >> done;

  GraphExec exec = g.instantiate(place());
  run(exec);
  CHECK(y.to_vector() == std::vector<float>(1024, 2.0F));

  axpy.set_arg(0, 3.0F);
  const UpdateReport report = exec.update(g);
  CHECK(report.route == Route::patched);
  CHECK(report.nodes_changed == 1);
  CHECK(report.driver_calls == 1);
  run(exec);
  CHECK(y.to_vector() == std::vector<float>(1024, 3.0F));
  CHECK(runs == 2);
}
