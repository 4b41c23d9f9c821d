#include <cuda_runtime.h>

#include "capture/queued_work.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__global__ void append_early(unsigned* out, unsigned digit) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
  *out = *out * 10 + digit;
}

template <class Real, int Unused>
__global__ void add_numbers(unsigned* out, std::pair<int, int>* /*unused*/, const Real real, short whole) {
  *out += static_cast<unsigned>(real * 10) + whole;
}

}  // namespace

TEST_CASE("numbers convert to the types that a captured kernel's name declares", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  g.capture(
      [&](cudaStream_t stream) { add_numbers<float, 1><<<1, 1, 0, stream>>>(out.data(), nullptr, 0, 0); });
  const auto node = g.nodes().front().named("add").as<KernelNode>();
  GraphExec exec = g.instantiate(place());
  const auto added = [&] {
    out.assign({0U});
    exec.update(g);
    run(exec);
    return first_of(out);
  };
  node.set_arg(2, 3);
  node.set_arg(3, 2.0);
  CHECK(added() == 32);
  CHECK(node.arg<float>(2) == 3.0F);
  check_refused(Errc::bad_argument, {"argument 3", "\"add\"", "short"}, [&] { node.set_arg(3, 1 << 20); });
  node.set_arg(2, Param{4});
  CHECK(added() == 42);
  node.set_arg(2, value_at(filled(1, 5)));
  CHECK(added() == 52);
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
  check_refused(Errc::bad_argument, {"argument 1", "4 bytes, but 8"}, [&] { last.set_arg(1, out); });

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
