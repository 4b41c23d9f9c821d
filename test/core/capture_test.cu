#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>

#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__global__ void append(unsigned* out, unsigned digit) { *out = *out * 10 + digit; }
__global__ void move(unsigned* to, const unsigned* from) { *to = *from; }
__global__ void decide(ConditionHandle condition, unsigned value) { condition.set(value); }

struct Bundle {
  unsigned digit;
  const unsigned* from;
  unsigned* to;
};
__global__ void unbundle(Bundle bundle) { *bundle.to = *bundle.from * 10 + bundle.digit; }

__global__ void append_early(unsigned* out, unsigned digit) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
  *out = *out * 10 + digit;
}

void queue_two(cudaStream_t stream, unsigned* out, unsigned digit) {
  cudaMemsetAsync(out, 0, sizeof *out, stream);
  append<<<1, 1, 0, stream>>>(out, 1);
  append<<<1, 1, 0, stream>>>(out, digit);
}

/// Checks that a graph and both kinds of stream still work after a failed capture.
void check_recovered(const GraphDef& g, const Stream& stream) {
  cudaGetLastError();
  CHECK(g.size() == 0);
  const auto out = filled(1, 0U);
  g.capture(queue_two, out, 2) >> g.capture({.stream = stream}, queue_two, out, 3);
  GraphExec exec = g.instantiate(place());
  exec.launch(stream);
  stream.sync();
  CHECK(first_of(out) == 13);
}

}  // namespace

TEST_CASE("a task is refused on the host") {
  const GraphDef g;
  g.stream_task([](cudaStream_t) {}).named("library call");
  check_refused(Errc::unsupported, {"\"library call\"", "host form"}, [&] { (void)g.instantiate(Host{}); });
}

TEST_CASE("captured work becomes typed nodes that can be edited", "[gpu]") {
  const auto out = filled(1, 9U);
  const Stream own{place()};
  const CaptureOptions options{
      .stream = GENERATE(false, true) ? std::optional{own} : std::nullopt,
      .mode = GENERATE(CaptureMode::global, CaptureMode::this_thread, CaptureMode::relaxed)};
  const GraphDef g;
  const Flow flow = g.capture(options, queue_two, out, 2);
  CHECK(first_of(out) == 9);
  REQUIRE(flow.nodes().size() == 3);
  CHECK(flow.heads().front().kind() == NodeKind::fill);
  const auto last = flow.tails().front().as<KernelNode>();
  CHECK(last.arg<unsigned>(1) == 2);
  CHECK(last.kernel().name().find("append") != std::string::npos);
  check_refused(Errc::bad_argument, {"argument 1", "4 bytes, but 8"}, [&] { last.set_arg(1, 1.0); });

  GraphExec exec = g.instantiate(place());
  run(exec);
  CHECK(first_of(out) == 12);
  last.set_arg(1, 7U);
  CHECK(exec.update(g).driver_calls == 1);
  run(exec);
  CHECK(first_of(out) == 17);
  check_refused(Errc::unsupported, {"host form"}, [&] { (void)g.instantiate(Host{}); });
}

TEST_CASE("capturing the same code again is a patch of what differs", "[gpu]") {
  const auto out = filled(1, 0U);
  const auto captured = [&](unsigned digit) {
    const GraphDef g;
    g.capture(queue_two, out, digit);
    return g;
  };
  GraphExec exec = captured(2).instantiate(place());
  CHECK(exec.update(captured(2)).route == Route::unchanged);
  const UpdateReport report = exec.update(captured(3));
  CHECK(report.route == Route::patched);
  CHECK(report.driver_calls == 1);
  run(exec);
  CHECK(first_of(out) == 13);
}

TEST_CASE("an open capture blocks instantiate and update, and its guard ends it", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const GraphDef body = g.embed(GraphDef{}).body();
  GraphExec exec = g.instantiate(place());
  {
    const Capture abandoned = body.begin_capture();
    append<<<1, 1, 0, abandoned.stream()>>>(out.data(), 9);
    check_refused(Errc::capture, {"open"}, [&] { exec.update(g); });
    check_refused(Errc::capture, {"open"}, [&] { (void)g.instantiate(place()); });
  }
  CHECK(exec.update(g).route == Route::unchanged);
  Capture capture = body.begin_capture();
  queue_two(capture.stream(), out.data(), 4);
  CHECK(capture.end().nodes().size() == 3);
  check_refused(Errc::capture, {"ended"}, [&] { capture.end(); });
  run(g);
  CHECK(first_of(out) == 14);
}

TEST_CASE("a failed capture names the cause and leaves everything usable", "[gpu]") {
  const auto out = filled(1, 0U);
  const Stream stream{place()};
  const Stream side{place()};
  const Event fork{{.timing = false}};
  const CaptureOptions options{.stream = GENERATE(false, true) ? std::optional{stream} : std::nullopt};
  const GraphDef g;
  const auto forked = [&](cudaStream_t s) {
    cudaEventRecord(fork.native_handle(), s);
    cudaStreamWaitEvent(side.native_handle(), fork.native_handle());
    append<<<1, 1, 0, side.native_handle()>>>(out.data(), 1);
  };

  SECTION("work on another stream") {
    const auto elsewhere = [&](cudaStream_t) { append<<<1, 1, 0, side.native_handle()>>>(out.data(), 1); };
    check_refused(Errc::capture, {"nothing was captured", "allow_empty"},
                  [&] { g.capture(options, elsewhere); });
    CHECK(g.capture({.allow_empty = true}, [](cudaStream_t) {}).empty());
  }
  SECTION("a fork that is never joined") {
    check_refused(Errc::capture, {"never joined"}, [&] { g.capture(options, forked); });
  }
  SECTION("an exception with a fork open") {
    const auto throwing = [&](cudaStream_t s) {
      forked(s);
      throw std::domain_error{"bad plan"};
    };
    check_refused(Errc::capture, {"bad plan"}, [&] { g.capture(options, throwing); });
    try {
      g.capture(options, throwing);
    } catch (const Error& error) {
      CHECK_THROWS_AS(std::rethrow_if_nested(error), std::domain_error);
    }
  }
  SECTION("a synchronization") {
    check_refused(Errc::capture, {"forbids"},
                  [&] { g.capture(options, [](cudaStream_t s) { cudaStreamSynchronize(s); }); });
  }
  SECTION("the default stream") {
    check_refused(Errc::capture, {"default stream"},
                  [&] { g.capture({.stream = cudaStreamLegacy}, queue_two, out, 1); });
  }
  side.sync();
  check_recovered(g, side);
}

TEST_CASE("placeholders are relocated wherever captured work holds them", "[gpu]") {
  const auto first = filled(2, 0U);
  const auto second = filled(2, 0U);
  const Param<Buffer<unsigned>> out{first};
  const Param<unsigned> digit{3};
  const GraphDef g;
  const auto scratch = g.allocate<unsigned>(4);
  const Condition go = g.condition();
  const Flow flow = g.capture(
      [](cudaStream_t s, unsigned* tmp, unsigned* to, unsigned d, ConditionHandle condition) {
        cudaMemsetAsync(tmp, 0, 4 * sizeof *tmp, s);
        append<<<1, 1, 0, s>>>(tmp + 2, d);
        unbundle<<<1, 1, 0, s>>>({d, tmp + 2, tmp + 3});
        cudaMemcpyAsync(to + 1, tmp + 3, sizeof *to, cudaMemcpyDeviceToDevice, s);
        decide<<<1, 1, 0, s>>>(condition, 1);
      },
      scratch, out, digit, go);
  const IfNode branch = g.if_then(go);
  branch.then_body().for_each(1, Add{}, out, 1);
  scratch.node() >> flow >> (branch | g.deallocate(scratch));

  GraphExec exec = g.instantiate(place());
  run(exec);
  CHECK(first.to_vector() == std::vector<unsigned>{1, 33});
  out.set(second);
  digit.set(5);
  exec.update(g);
  run(exec);
  run(g.clone());
  CHECK(second.to_vector() == std::vector<unsigned>{2, 55});
  out.set(second.slice(0, 1));
  check_refused(Errc::bad_argument, {"Param's buffer"}, [&] { exec.update(g); });
}

TEST_CASE("a placeholder that cannot be relocated is refused", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const auto scratch = g.allocate<unsigned>(4);
  const auto with = [&](auto change, const auto& argument) {
    g.capture([&](cudaStream_t s, auto value) { change(s, value); }, argument);
  };
  check_refused(Errc::capture, {"stream_task"}, [&] {
    with([&](cudaStream_t s, unsigned d) { append<<<1, 1, 0, s>>>(out.data(), d + 1); }, Param{1U});
  });
  check_refused(Errc::capture, {"too small"}, [&] { with([](cudaStream_t, bool) {}, Param{true}); });
  check_refused(Errc::capture, {"just outside"}, [&] {
    with([](cudaStream_t s, unsigned* p) { append<<<1, 1, 0, s>>>(p - 1, 1); }, scratch);
  });
  CHECK(g.size() == 1);
}

TEST_CASE("a captured allocation becomes a graph buffer, also across captures", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  unsigned* tmp = nullptr;
  const Flow start = g.capture([&](cudaStream_t s) {
    cudaMallocAsync(&tmp, 2 * sizeof *tmp, s);
    queue_two(s, tmp + 1, 6);
  });
  CHECK(start.heads().front().as<AllocNode>().size_bytes() == 8);
  start >> g.capture([&](cudaStream_t s, unsigned* to) { move<<<1, 1, 0, s>>>(to, tmp + 1); }, out) >>
      g.deallocate(start.heads().front().as<AllocNode>().buffer<unsigned>());
  GraphExec one = g.instantiate(place());
  GraphExec two = g.clone().instantiate(place());
  for (GraphExec* exec : {&one, &two, &one}) {
    out.assign({0U});
    run(*exec);
    CHECK(first_of(out) == 16);
  }
}

TEST_CASE("a task is captured again only when it has to be", "[gpu]") {
  static int captures = 0;
  captures = 0;
  const auto out = filled(1, 0U);
  const Param<unsigned> repeats{1};
  const GraphDef g;
  const auto scratch = g.allocate<unsigned>(1);
  const auto task = g.stream_task(
                         [](cudaStream_t s, unsigned* tmp, unsigned* to, unsigned digit, unsigned n,
                            const std::string& label) {
                           ++captures;
                           cudaMemsetAsync(tmp, 0, sizeof *tmp, s);
                           for (unsigned i = 0; i < n; ++i) append<<<1, 1, 0, s>>>(tmp, digit + label.size());
                           move<<<1, 1, 0, s>>>(to, tmp);
                         },
                         scratch, out, 1, repeats, std::string{})
                        .named("task");
  scratch.node() >> task >> g.deallocate(scratch);
  CHECK(captures == 0);
  GraphExec exec{place()};
  const auto check = [&](Route route, int total_captures, unsigned value) {
    const UpdateReport report = exec.update(g);
    INFO(report.reason);
    CHECK(report.route == route);
    CHECK(captures == total_captures);
    out.assign({0U});
    run(exec);
    CHECK(first_of(out) == value);
  };
  check(Route::rebuilt, 1, 1);
  task.set_arg(2, 1);
  check(Route::unchanged, 1, 1);
  task.set_arg(2, 2);
  check(Route::patched, 2, 2);
  task.set_arg(4, std::string{"x"});
  check(Route::patched, 3, 3);
  CHECK(task.arg<std::string>(4) == "x");
  task.invalidate();
  check(Route::unchanged, 4, 3);
  g.empty();
  check(Route::rebuilt, 4, 3);
  repeats.set(3);
  check(Route::rebuilt, 5, 333);
  task.set_enabled(false);
  check(Route::patched, 5, 0);
  CHECK(exec.node_of(exec.native_handles(task).at(1)) == task);

  task.set_function([](cudaStream_t) {});
  check_refused(Errc::capture, {"\"task\"", "nothing was captured"}, [&] { exec.update(g); });
  task.set_options({.allow_empty = true});
  CHECK(task.options().allow_empty);
  exec.update(g);
}

TEST_CASE("what a library ties to its capture lives as long as the nodes can run", "[gpu]") {
  static std::atomic<int> released{0};
  released = 0;
  const auto out = filled(1, 0U);
  const Stream stream{place()};
  queue_two(stream.native_handle(), out.data(), 1);  // Loading a kernel would wait for the gate.
  Gate gate{stream};
  {
    const GraphDef g;
    g.capture([&](cudaStream_t s) {
      cudaStreamCaptureStatus status{};
      cudaGraph_t graph = nullptr;
      cudaUserObject_t object = nullptr;
      cudaStreamGetCaptureInfo(s, &status, nullptr, &graph);
      cudaUserObjectCreate(&object, &released, [](void*) { ++released; }, 1, cudaUserObjectNoDestructorSync);
      cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove);
      queue_two(s, out.data(), 2);
    });
    g.clone().instantiate(place()).launch(stream);
  }
  std::this_thread::sleep_for(std::chrono::milliseconds{20});
  CHECK(released == 0);
  gate.open();
  stream.sync();
  CHECK(eventually([] { return released == 1; }));
}

TEST_CASE("a captured programmatic edge survives clone and update", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  g.capture(
      [](cudaStream_t s, unsigned* to) {
        append<<<1, 1, 0, s>>>(to, 1);
        cudaLaunchAttribute early{
            .id = cudaLaunchAttributeProgrammaticStreamSerialization, .pad = {}, .val = {}};
        early.val.programmaticStreamSerializationAllowed = 1;
        const cudaLaunchConfig_t config{1, 1, 0, s, &early, 1};
        cudaLaunchKernelEx(&config, append_early, to, 2U);
      },
      out);
  const GraphDef copy = g.clone();
  CHECK(copy.edges().front().kind == EdgeKind::programmatic);
  GraphExec exec = g.instantiate(place());
  copy.edges().front().to.as<KernelNode>().set_arg(1, 3U);
  CHECK(exec.update(copy).route == Route::patched);
  CHECK(GraphDef::from_native(exec.native_graph()).edges().front().kind == EdgeKind::programmatic);
  run(exec);
  CHECK(first_of(out) == 13);
}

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

TEST_CASE("one thread captures while another allocates, polls and frees", "[gpu][threads]") {
  const auto out = filled(1, 0U);
  std::atomic<bool> done{false};
  std::atomic<int> rounds{0};
  std::string failure;
  std::jthread other{[&] {
    try {
      for (const Stream stream{place()}; !done; ++rounds) {
        const GraphDef g;
        g.copy(Buffer<unsigned>{Host{}, 64}, Buffer<unsigned>{place(), 64});
        g.instantiate(place()).launch(stream);
        for (const Event end = stream.record(); !end.ready();) std::this_thread::yield();
        const Buffer<unsigned> dropped{place(), {1U}};
      }
    } catch (const Error& error) {
      failure = error.what();
    }
  }};
  std::size_t nodes = 0;
  const auto capture_many = [&] {
    for (int i = 0; i < 1000 || (rounds < 20 && i < 1'000'000); ++i) {
      const GraphDef g;
      nodes += g.capture({.mode = CaptureMode::global}, queue_two, out, 2).nodes().size();
    }
  };
  CHECK_NOTHROW(capture_many());
  done = true;
  other.join();
  CHECK(failure == "");
  CHECK(nodes >= 3000);
}
