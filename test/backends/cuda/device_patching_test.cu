#include <cuda_runtime.h>

#include "support/functors.hpp"
#include "support/kernels.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("device patching sends values without per-node calls, in order on any stream", "[gpu]") {
  constexpr unsigned n = 300;
  const auto out = filled(n, 0U);
  const Param<unsigned> amount{0};
  const GraphDef g;
  std::vector<KernelNode> nodes;
  for (unsigned i = 0; i < n; ++i) nodes.push_back(g.for_each(1, Add{}, out.slice(i, 1), amount));
  const std::array<Stream, 2> streams{Stream{place()}, Stream{place()}};
  GraphExec exec = g.instantiate(place(), {.device_patching = true});
  std::vector<unsigned> expected(n, 0);
  const auto launch = [&](unsigned step) {
    exec.launch(streams[step % 2]);
    for (unsigned i = 0; i < n; ++i) expected[i] += nodes[i].enabled() ? nodes[i].arg<unsigned>(1) : 0;
  };

  for (unsigned step = 1; step <= 200; ++step) {
    amount.set(step);
    if (step % 3 == 0) nodes[step].set_arg(1, 1000 + step);
    const UpdateReport report = exec.update(g);
    REQUIRE(report.route == Route::patched);
    REQUIRE(report.driver_calls == 0);
    if (step % 7 == 0) nodes[step + 1].set_config({.block = 32});
    if (step % 5 == 0) nodes[step % 20].set_enabled(!nodes[step % 20].enabled());
    if (step % 50 == 0) g.empty();
    if (step % 4 == 0) amount.set(step + 500);
    exec.update(g);
    launch(step);
    if (step % 10 == 0) launch(step + 1);
  }
  for (const Stream& stream : streams) stream.sync();
  CHECK(out.to_vector() == expected);
}

TEST_CASE("device patching keeps a graph on the device, unless it has work for the host", "[gpu]") {
  const GraphDef g;
  g.launch({}, store, filled(1, 0U), 1);
  GraphExec exec{place(), {.device_patching = true}};
  const auto resident = [&] {
    unsigned long long flags = 0;
    exec.update(g);
    REQUIRE(cudaGraphExecGetFlags(exec.native_handle(), &flags) == cudaSuccess);
    return (flags & cudaGraphInstantiateFlagDeviceLaunch) != 0;
  };
  CHECK(resident());
  g.host([] {});
  CHECK(!resident());
}
