#include <cuda_runtime.h>

#include "support/functors.hpp"
#include "support/kernels.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

/// Queues an allocation that holds 7, and gives its address.
unsigned* queue_seven(cudaStream_t stream) {
  unsigned* seven = nullptr;
  cudaMallocAsync(&seven, sizeof *seven, stream);
  store<<<1, 1, 0, stream>>>(seven, 7);
  return seven;
}

}  // namespace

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
        g.wait(event) >> g.join() >> g.host([calls = std::move(calls)] { ++*calls; });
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

TEST_CASE("native_handle runs the last update, with no call of upload", "[gpu]") {
  const auto out = filled(3, 0U);
  const Buffer<unsigned> digits{place(), {0U, 1U, 2U, 3U, 4U}};
  const Param<unsigned> digit{0};
  const GraphDef g;
  const KernelNode plain = g.for_each(1, Append{}, out.slice(0, 1), 0U);
  const KernelNode fed = g.for_each(1, Append{}, out.slice(1, 1), value_at(digits.slice(0, 1)));
  plain >> fed >> g.for_each(1, Append{}, out.slice(2, 1), digit);
  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  const Stream stream{place()};
  for (unsigned step = 1; step <= 4; ++step) {
    plain.set_arg(1, step);
    fed.set_arg(1, value_at(digits.slice(step, 1)));
    digit.set(step);
    REQUIRE(exec.update(g).route == Route::patched);
    REQUIRE(cudaGraphLaunch(exec.native_handle(), stream.native_handle()) == cudaSuccess);
  }
  stream.sync();
  CHECK(out.to_vector() == std::vector<unsigned>(3, 1234));
}

TEST_CASE("a patch waits for a launch of native_handle in another stream", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const KernelNode node = g.for_each(1, Append{}, out, 1U);
  GraphExec exec = g.instantiate(place(), {.device_patching = true});
  const Stream own{place()};
  const Stream other{place()};
  cudaGraphExec_t native = exec.native_handle();
  node.set_arg(1, 2U);
  exec.launch(g, other);
  other.sync();
  Gate gate{own};
  REQUIRE(cudaGraphLaunch(native, own.native_handle()) == cudaSuccess);
  node.set_arg(1, 3U);
  exec.launch(g, other);
  std::this_thread::sleep_for(std::chrono::milliseconds{10});
  gate.open();
  own.sync();
  CHECK(out.to_vector(other)[0] == 223);
}

TEST_CASE("a graph that allocates keeps its user objects when it is imported", "[gpu]") {
  const auto out = filled(1, 0U);
  auto calls = std::make_shared<int>(0);
  const std::weak_ptr<int> watch = calls;
  std::shared_ptr<NativeGraph> native;
  {
    const GraphDef g;
    const auto scratch = g.allocate<unsigned>(1);
    scratch.node() >> g.fill(scratch, 4U) >> g.copy(out, scratch) >> g.deallocate(scratch) >>
        g.host([calls = std::move(calls)] { ++*calls; });
    native = std::make_shared<NativeGraph>(g.to_native());
  }
  std::optional<GraphDef> read;
  if (GENERATE(false, true)) {
    cudaGraphExec_t raw = nullptr;
    REQUIRE(cudaGraphInstantiate(&raw, native->native_handle()) == cudaSuccess);
    check_refused(Errc::unsupported, {"user objects", "owner"},
                  [&] { (void)GraphDef::from_native(native->native_handle()); });
    read = GraphDef::from_native(native->native_handle(), native);
    REQUIRE(cudaGraphExecDestroy(raw) == cudaSuccess);
  } else {
    read = GraphDef::from_native(native->native_handle());
  }
  native.reset();
  std::this_thread::sleep_for(std::chrono::milliseconds{50});
  REQUIRE(!watch.expired());
  run(*read);
  CHECK(first_of(out) == 4);
  CHECK(*watch.lock() == 1);
  read.reset();
  CHECK(eventually([&] { return watch.expired(); }));
}

TEST_CASE("memory that captured code leaves allocated is refused until its buffer is asked for", "[gpu]") {
  const auto described = [] {
    const GraphDef g;
    g.capture([](cudaStream_t stream) { queue_seven(stream); });
    return g;
  };
  const auto buffer_of = [](const GraphDef& g) {
    return g.nodes().front().as<AllocNode>().buffer<unsigned>();
  };
  GraphExec exec{place()};
  const auto check_update_refused = [&](const GraphDef& g) {
    check_refused(Errc::capture, {"another address", "AllocNode::buffer"}, [&] { exec.update(g); });
  };
  const GraphDef first = described();
  check_update_refused(first);
  const auto seven = buffer_of(first);
  exec.update(first.clone());
  exec.update(first);
  check_update_refused(described());
  run(exec);
  CHECK(first_of(exec.buffer(seven)) == 7);

  check_update_refused(GraphDef::from_native(first.to_native().native_handle()));
  const GraphDef with_task;
  with_task.stream_task([](cudaStream_t stream) { queue_seven(stream); });
  check_update_refused(with_task);

  const GraphDef freeing;
  freeing.capture([](cudaStream_t stream) { cudaFreeAsync(queue_seven(stream), stream); });
  CHECK_NOTHROW(exec.update(freeing));
}
