#include <cooperative_groups.h>

#include "support/functors.hpp"
#include "support/kernels.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__global__ void sum_shared(unsigned* out, unsigned words) {
  extern __shared__ unsigned shared[];
  for (unsigned i = 0; i < words; ++i) shared[i] = 1;
  for (unsigned i = 0; i < words; ++i) *out += shared[i];
}

__global__ void is_cooperative(unsigned* out) { *out = cooperative_groups::this_grid().is_valid() ? 1 : 0; }

__global__ void finish(unsigned* last, unsigned id) {
  dawdle(20'000);
  if (threadIdx.x == 0) atomicExch(last, id);
}

}  // namespace

TEST_CASE("shared memory above 48 KiB needs no opt-in", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const auto node = g.launch({.shared_bytes = 52'000}, sum_shared, out, 13'000);
  GraphExec exec{place()};
  CHECK(after(Route::rebuilt, exec, g, out) == 13'000);
  node.set_config({.shared_bytes = 64'000});
  node.set_arg(1, 16'000);
  CHECK(after(Route::patched, exec, g, out) == 16'000);
}

TEST_CASE("a new cluster size or cooperative flag is carried out", "[gpu]") {
  SKIP_IF(!has_clusters(), "the device has no clusters");
  const auto out = filled(1, 0U);
  const GraphDef g;
  const auto node = g.launch({.grid = 8, .cluster = 2}, cluster_size, out);
  GraphExec exec{place(), {.device_patching = GENERATE(false, true)}};
  CHECK(after(Route::rebuilt, exec, g, out) == 2);
  node.set_config({.grid = 8, .cluster = 4});
  CHECK(after(Route::rebuilt, exec, g, out) == 4);
  node.set_config({.grid = 8});
  CHECK(after(Route::rebuilt, exec, g, out) == 1);
  node.set_config({.grid = 4, .cluster = 2});
  CHECK(after(Route::cached, exec, g, out) == 2);

  node.set_config({});
  node.set_kernel(is_cooperative, out);
  CHECK(after(Route::cached, exec, g, out) == 0);
  node.set_config({.cooperative = true});
  CHECK(after(Route::rebuilt, exec, g, out) == 1);
}

TEST_CASE("the more urgent of two kernels ends first", "[gpu]") {
  const auto last = filled(1, 0U);
  const GraphDef g;
  const LaunchConfig crowd{.grid = 20'000, .block = 1024};
  LaunchConfig urgent = crowd;
  urgent.priority = -1;
  const auto a = g.launch(urgent, finish, concurrent(last), 1);
  const auto b = g.launch(crowd, finish, concurrent(last), 2);
  g.launch({}, store, last, 0) >> (a | b);
  GraphExec exec{place(), {.node_priorities = GENERATE(false, true)}};
  CHECK(after(Route::rebuilt, exec, g, last) == 2);
  a.set_config(crowd);
  b.set_config(urgent);
  CHECK(after(Route::rebuilt, exec, g, last) == 1);
}
