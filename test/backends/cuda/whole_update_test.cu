#include <cuda_runtime.h>

#include "support/kernels.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("when the driver refuses a per-node call, the next route runs and disabled nodes stay so",
          "[gpu]") {
  const Stream stream{place()};
  const Buffer<unsigned> pooled{stream, 1};
  pooled.assign({2U}, stream);
  const auto out = filled(3, 0U);
  const GraphDef g;
  const auto earlier = g.fill(out.slice(1, 1), 1U);
  const auto copy = g.copy(out.slice(0, 1), filled(1, 1U)).named("gather");
  const auto skipped = g.fill(out.slice(2, 1), 1U);
  GraphExec exec = g.instantiate(place());
  skipped.set_enabled(false);
  exec.update(g);

  // The driver cannot move a copy between plain and stream-ordered allocations.
  earlier.set_value(2U);
  copy.set_src(pooled);
  check_refused(Errc::not_updatable, {"\"gather\"", "driver refused"}, [&] { exec.update(g, in_place); });
  run(exec);
  CHECK(out.to_vector() == std::vector<unsigned>{1, 1, 0});
  const UpdateReport report = exec.update(g);
  CHECK(report.route == Route::rebuilt);
  CHECK(report.reason.find("\"gather\"") != std::string::npos);
  run(exec);
  CHECK(out.to_vector() == std::vector<unsigned>{2, 2, 0});
}

// If this fails, a newer driver has made `Route::whole` worth taking for that change.
TEST_CASE("a whole update carries out none of the changes that per-node calls cannot", "[gpu]") {
  SKIP_IF(!has_clusters(), "the device has no clusters");
  const auto out = filled(16, 0U);
  const auto in = filled(16, 0U);
  const GraphDef g;
  const auto kernel = g.launch({.grid = 8, .cluster = 2}, cluster_size, out);
  const auto copy = g.copy(pitched(out, {.width = 2, .height = 2, .row_pitch = 4}), in.slice(0, 4));
  const auto flat = g.copy(out, in);
  copy >> flat >> kernel;
  GraphExec exec = g.instantiate(place(), {.node_priorities = true, .optimize = false});
  const auto whole_update = [&] {
    cudaGraphExecUpdateResultInfo info{};
    const cudaError_t result =
        cudaGraphExecUpdate(exec.native_handle(), g.to_native().native_handle(), &info);
    cudaGetLastError();
    return result;
  };
  REQUIRE(whole_update() == cudaSuccess);

  SECTION("a priority") {
    kernel.set_config({.grid = 8, .cluster = 2, .priority = -1});
    CHECK(whole_update() == cudaErrorGraphExecUpdateFailure);
  }
  SECTION("a pitched copy") {
    copy.set_src(in.slice(4, 4));
    CHECK(whole_update() == cudaErrorGraphExecUpdateFailure);
  }
  SECTION("a copy that moves to a stream-ordered allocation") {
    flat.set_src(Buffer<unsigned>{Stream{place()}, 16});
    CHECK(whole_update() == cudaErrorGraphExecUpdateFailure);
  }
}
