#include <cuda_runtime.h>

#include "support/functors.hpp"
#include "support/kernels.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a graph goes to the driver's form and back with every node", "[gpu]") {
  const auto out = filled(4, 0U);
  const auto wide = filled(8, 0U);
  const Stream stream{place()};
  auto calls = std::make_shared<int>(0);
  const std::weak_ptr<int> watch = calls;
  std::optional<NativeGraph> native;
  {
    const Event event;
    const GraphDef g;
    const auto scratch = g.allocate<unsigned>(4);
    scratch.node() >> g.fill(scratch, 4U) >> g.for_each(4, Append{}, scratch, 2) >> g.copy(out, scratch) >>
        g.copy(pitched(wide, {.width = 2, .height = 2, .row_pitch = 4}), out) >> g.deallocate(scratch) >>
        g.write_value(out.slice(0, 1), 7U) >> g.wait_value(out.slice(0, 1), 7U) >> g.record(event) >>
        g.wait(event) >> g.empty() >> g.host([calls = std::move(calls)] { ++*calls; });
    native = g.to_native();
  }
  {
    const GraphDef read = GraphDef::from_native(native->native_handle());
    CHECK(read.size() == 12);
    run(read);
  }
  CHECK(out.to_vector() == std::vector<unsigned>{7, 42, 42, 42});
  CHECK(wide.to_vector() == std::vector<unsigned>{42, 42, 0, 0, 42, 42, 0, 0});

  cudaGraphExec_t exec = nullptr;
  REQUIRE(cudaGraphInstantiate(&exec, native->native_handle()) == cudaSuccess);
  native.reset();
  REQUIRE(cudaGraphLaunch(exec, stream.native_handle()) == cudaSuccess);
  stream.sync();
  CHECK(*watch.lock() == 2);
  REQUIRE(cudaGraphExecDestroy(exec) == cudaSuccess);
  CHECK(eventually([&] { return watch.expired(); }));
}

TEST_CASE("a native child is read as a child, and a conditional is refused by kind", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  g.for_each(1, Add{}, out, 3);
  const NativeGraph inner = g.to_native();
  NativeGraph outer = GraphDef{}.to_native();
  cudaGraphNode_t child = nullptr;
  REQUIRE(cudaGraphAddChildGraphNode(&child, outer.native_handle(), nullptr, 0, inner.native_handle()) ==
          cudaSuccess);
  const GraphDef read = GraphDef::from_native(outer.native_handle());
  CHECK(cudaGraphDestroy(outer.release()) == cudaSuccess);
  CHECK(read.nodes().front().as<ChildNode>().body().size() == 1);
  run(read);
  CHECK(first_of(out) == 3);

  // cudag hands the driver its arguments as one block, as cuBLAS does. They can still be set singly.
  read.nodes().front().as<ChildNode>().body().nodes().front().as<KernelNode>().set_arg(3, 10U);
  run(read);
  CHECK(first_of(out) == 13);

  g.if_then(g.condition());
  check_refused(Errc::unsupported, {"conditional"},
                [&] { (void)GraphDef::from_native(g.to_native().native_handle()); });
}

TEST_CASE("the driver's nodes lead back to the handles", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef pair;
  pair.launch({}, store, out, 1) >> pair.fill(out, 2U);
  const GraphDef g;
  const auto kernel = g.launch({}, store, out, 1);
  const auto child = g.embed(pair);
  kernel >> child;
  GraphExec exec = g.instantiate(place(), {.upload = true});
  REQUIRE(exec.native_handles(kernel).size() == 1);
  CHECK(exec.node_of(exec.native_handles(kernel)[0]) == kernel);
  REQUIRE(exec.native_handles(child).size() == 2);
  CHECK(exec.node_of(exec.native_handles(child)[1]) == *std::next(child.body().nodes().begin()));
  CHECK(exec.native_handles(pair.nodes().front()).empty());
  CHECK_FALSE(exec.node_of(nullptr));

  const GraphDef copy = g.clone();
  CHECK(exec.update(copy).route == Route::unchanged);
  CHECK(exec.node_of(exec.native_handles(copy.counterpart(kernel))[0]) == copy.counterpart(kernel));

  cudaStream_t raw = nullptr;
  REQUIRE(cudaStreamCreate(&raw) == cudaSuccess);
  exec.upload(raw);
  exec.launch(raw);
  REQUIRE(cudaStreamSynchronize(raw) == cudaSuccess);
  REQUIRE(cudaStreamDestroy(raw) == cudaSuccess);
  CHECK(first_of(out) == 2);
}
