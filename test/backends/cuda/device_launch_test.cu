#include <cuda_runtime.h>

#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__global__ void launch_graph(cudaGraphExec_t graph) { cudaGraphLaunch(graph, cudaStreamGraphFireAndForget); }

}  // namespace

TEST_CASE("a graph can be launched from the device", "[gpu]") {
  const auto out = filled(1, 0U);
  const Stream stream{place()};
  const GraphDef inner;
  const auto node = inner.for_each(1, Add{}, out, 5);
  GraphExec launched = inner.instantiate(place(), {.device_launch = true});
  launched.upload(stream);
  const GraphDef outer;
  outer.launch({}, launch_graph, launched.native_handle());
  GraphExec launcher = outer.instantiate(place(), {.device_launch = true});
  launcher.launch(stream);
  stream.sync();
  node.set_arg(1, 10);
  launched.update(inner, in_place);
  launched.upload(stream);
  launcher.launch(stream);
  stream.sync();
  CHECK(first_of(out) == 15);

  inner.host([] {}).named("log");
  check_refused(Errc::unsupported, {"\"log\"", "device"}, [&] { launched.update(inner); });
}

TEST_CASE("native_handle uploads an exec that the device is to launch", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef inner;
  const auto node = inner.for_each(1, Add{}, out, 0);
  GraphExec launched{place(), {.device_patching = GENERATE(false, true), .device_launch = true}};
  for (const unsigned amount : {5U, 10U}) {
    node.set_arg(1, amount);
    launched.update(inner);
    const GraphDef outer;
    outer.launch({}, launch_graph, launched.native_handle());
    GraphExec launcher = outer.instantiate(place(), {.device_launch = true});
    run(launcher);
  }
  CHECK(first_of(out) == 15);
}
