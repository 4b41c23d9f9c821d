#include <cuda_runtime.h>

#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__constant__ unsigned settings[2];

/// Reads the first setting late, which brings both into the constant cache, and then adds it to `target[1]`.
struct AdvanceSetting {
  __device__ void operator()(std::size_t i, unsigned* target, unsigned* work, unsigned zero) const {
    dawdle(40'000);
    work[i] += settings[work[i] & zero];
    dawdle(40'000);
    if (i == 0) target[1] += settings[0];
  }
};

struct AddSetting {
  __device__ void operator()(std::size_t i, unsigned* sums) const { sums[i] += settings[1]; }
};

bool starts_early(const GraphExec& exec) {
  const GraphDef lowered = GraphDef::from_native(exec.native_graph());
  return lowered.edges().front().kind == EdgeKind::programmatic;
}

}  // namespace

TEST_CASE("a for_each does not start early after one that may write a __constant__", "[gpu]") {
  SKIP_IF(!has_clusters(), "the device has no programmatic edges");
  constexpr std::size_t n = std::size_t{64} * 256;
  const Buffer<unsigned> variable = device_variable(settings);
  variable.assign({1U, 0U});
  const auto sums = filled(n, 0U);
  const Param<Buffer<unsigned>> target{filled(2, 0U)};
  const GraphDef g;
  const KernelNode writer = g.device_for_each(n, AdvanceSetting{}, target.get(), filled(n, 0U), 0U);
  writer >> g.device_for_each(n, AddSetting{}, sums);
  const int way = GENERATE(0, 1, 2, 3);
  if (way == 0) writer.set_arg(0, target);
  GraphExec exec = g.instantiate(place());
  CHECK(starts_early(exec));

  if (way == 0) target.set(variable);
  if (way == 1) writer.set_arg(0, variable);
  if (way == 2) writer.set_arg(0, variable.data());
  if (way == 3) writer.set_arg(0, Buffer<unsigned>::borrow(variable.data(), 2));
  CHECK(exec.update(g).route == Route::rebuilt);
  CHECK_FALSE(starts_early(exec));
  for (int launch = 0; launch < 10; ++launch) run(exec);
  CHECK((sums.to_vector() == std::vector(n, 55U)));
}
