// This file is compiled with the per-thread default stream, and linked with cudag-intercept.

#include <atomic>
#include <thread>

#include "record/step_kernels.hpp"

namespace cudag::test::steps {
namespace {

const bool announced = intercepted = true;

/// Asks the driver, since the runtime's call would first give the capture its diverted launches.
cudaGraph_t graph_being_captured(cudaStream_t stream) {
  void* entry = nullptr;
  must(cudaGetDriverEntryPointByVersion("cuStreamGetCaptureInfo", &entry, 12030, cudaEnableLegacyStream));
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  using GetInfo = int (*)(cudaStream_t, cudaStreamCaptureStatus*, void*, cudaGraph_t*, void*, void*, void*);
  REQUIRE(reinterpret_cast<GetInfo>(entry)(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr) == 0);
  return graph;
}

std::size_t nodes_captured(cudaStream_t stream) {
  std::size_t nodes = 0;
  must(cudaGraphGetNodes(graph_being_captured(stream), nullptr, &nodes));
  return nodes;
}

__global__ void store_word(unsigned* word, unsigned value) { *word = value; }

/// Gives up after about a second.
__global__ void await_word(const volatile unsigned* word, unsigned* seen) {
  for (int i = 0; i < 100'000 && *word == 0; ++i) __nanosleep(10'000);
  *seen = *word;
}

struct RawEvent {
  RawEvent() { must(cudaEventCreateWithFlags(&event, cudaEventDisableTiming)); }
  RawEvent(const RawEvent&) = delete;
  RawEvent& operator=(const RawEvent&) = delete;
  ~RawEvent() { cudaEventDestroy(event); }

  cudaEvent_t event = nullptr;
};

/// Appends the digit in each of the runtime's three ways.
void append_thrice(cudaStream_t stream, unsigned* digits, unsigned digit) {
  append<<<1, 1, 0, stream>>>(digits, digit);
  std::array<void*, 2> arguments{&digits, &digit};
  must(cudaLaunchKernel(append, 1, 1, arguments.data(), 0, stream));
  const cudaLaunchConfig_t config{1, 1, 0, stream, nullptr, 0};
  must(cudaLaunchKernelEx(&config, append, digits, digit));
}

}  // namespace

TEST_CASE("launches in a recorder's capture are diverted, and compared with the last step's", "[gpu]") {
  const bool own = GENERATE(true, false);
  const Stream stream = own ? Stream{place()} : Stream{cudaStream_t{}};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, always};
  for (const auto& [digit, route] :
       {std::pair{1U, Route::rebuilt}, {1U, Route::unchanged}, {2U, Route::patched}}) {
    recorder.capture([&, digit = digit](cudaStream_t s) {
      append_thrice(own ? s : nullptr, digits.data(), digit);
      CHECK(nodes_captured(s) == 0);
    });
    CHECK(digits_after(route, recorder, stream, digits) == 111 * digit);
  }
}

TEST_CASE("nothing is diverted outside that capture, stream and thread, nor beside a fork", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  append_thrice(stream.native_handle(), digits.data(), 1);
  CHECK(digits.to_vector(stream)[0] == 111);
  CHECK(GraphDef{}.capture(append_thrice, digits, 1U).nodes().size() == 3);

  digits.assign({0U});
  const Fork fork;
  const Words beside = filled(1, 0U);
  Recorder recorder{stream, always};
  recorder.capture([&](cudaStream_t s) {
    append<<<1, 1, 0, s>>>(digits.data(), 1);
    append<<<1, 1, 0, fork.leave(s)>>>(digits.data(), 2);
    append<<<1, 1, 0, s>>>(beside.data(), 9);
    fork.join(s);
    append<<<1, 1, 0, s>>>(digits.data(), 3);
    std::thread{[&] { append<<<1, 1, 0, s>>>(digits.data(), 4); }}.join();
    append<<<1, 1, 0, s>>>(digits.data(), 5);
    CHECK(nodes_captured(s) == 5);  // Only the launch before the fork was diverted.
  });
  CHECK(digits_after(Route::rebuilt, recorder, stream, digits) == 12345);
  const std::vector<KernelNode> nodes = recorder.graph().find_all(append);
  CHECK(std::ranges::all_of(std::span{nodes}.subspan(1, 2), [&](const Node& node) {
    return node.pred().size() == 1 && node.pred().contains(nodes[0]);
  }));
}

TEST_CASE("a launch in a stream with an attribute is captured, and keeps it", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  cudaStreamAttrValue window{};
  window.accessPolicyWindow = {digits.data(), sizeof(unsigned), 1, cudaAccessPropertyStreaming,
                               cudaAccessPropertyNormal};
  Recorder recorder{stream, always};
  for (const bool inside : {true, false}) {
    recorder.capture([&](cudaStream_t s) {
      if (inside) must(cudaStreamSetAttribute(s, cudaStreamAttributeAccessPolicyWindow, &window));
      append<<<1, 1, 0, s>>>(digits.data(), 1);
      CHECK(nodes_captured(s) == 1);
    });
    recorder.submit();
    CHECK(recorder.graph().find(append).value().attributes().size() == 1);
    must(cudaStreamSetAttribute(stream.native_handle(), cudaStreamAttributeAccessPolicyWindow, &window));
  }
  CHECK(digits.to_vector(stream)[0] == 11);
}

TEST_CASE("a fork begins at its record, and overlaps later launches however often it is joined", "[gpu]") {
  const Stream stream{place()};
  const Stream side{place()};
  const Words words = filled(3, 0U);
  const std::array<RawEvent, 3> events;
  Recorder recorder{stream, always};
  recorder.capture([&](cudaStream_t s) {
    append<<<1, 1, 0, s>>>(words.data() + 2, 1);
    must(cudaEventRecord(events[0].event, s));
    append<<<1, 1, 0, s>>>(words.data() + 2, 2);
    must(cudaStreamWaitEvent(side.native_handle(), events[0].event));
    must(cudaEventRecord(events[1].event, side.native_handle()));
    append<<<1, 1, 0, side.native_handle()>>>(words.data(), 5);
    must(cudaEventRecord(events[2].event, side.native_handle()));
    must(cudaStreamWaitEvent(s, events[1].event));
    await_word<<<1, 1, 0, s>>>(words.data(), words.data() + 1);
    must(cudaStreamWaitEvent(s, events[2].event));
  });
  recorder.submit();
  CHECK(words.to_vector(stream) == std::vector{5U, 5U, 12U});
}

TEST_CASE("code that asks for the graph of its capture finds its launches there", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, always};
  recorder.capture([&](cudaStream_t s) {
    append_thrice(s, digits.data(), 1);
    cudaStreamCaptureStatus status{};
    cudaGraph_t graph = nullptr;
    must(cudaStreamGetCaptureInfo(s, &status, nullptr, &graph));
    std::array<cudaGraphNode_t, 3> nodes{};
    std::size_t count = nodes.size();
    must(cudaGraphGetNodes(graph, nodes.data(), &count));
    REQUIRE(count == 3);
    cudaKernelNodeParams params{};
    must(cudaGraphKernelNodeGetParams(nodes[2], &params));
    unsigned* target = digits.data();
    unsigned seven = 7;
    std::array<void*, 2> arguments{&target, &seven};
    params.kernelParams = arguments.data();
    must(cudaGraphKernelNodeSetParams(nodes[2], &params));
    append<<<1, 1, 0, s>>>(digits.data(), 2);
  });
  CHECK(digits_after(Route::rebuilt, recorder, stream, digits) == 1172);
}

TEST_CASE("launches stay diverted for code that only counts its nodes, and not for code that lists them",
          "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, {.graphs = GENERATE(Graphs::always, Graphs::adaptive)}};
  // Returns how many nodes the code found.
  const auto step = [&](bool lists) {
    std::size_t count = 0;
    recorder.fill(digits, 0U);
    recorder.capture([&](cudaStream_t s) {
      append_thrice(s, digits.data(), 1);
      cudaStreamCaptureStatus status{};
      cudaGraph_t graph = nullptr;
      must(cudaStreamGetCaptureInfo(s, &status, nullptr, &graph));
      must(cudaGraphGetNodes(graph, nullptr, &count));
      std::vector<cudaGraphNode_t> nodes(count);
      if (lists) must(cudaGraphGetNodes(graph, nodes.data(), &count));
      append<<<1, 1, 0, s>>>(digits.data(), 2);
    });
    recorder.submit();
    CHECK(digits.to_vector(stream)[0] == 1112);
    return count;
  };
  if (GENERATE(false, true)) {
    CHECK(step(true) == 3);
  } else {
    CHECK(step(false) == 3);
    CHECK(step(false) == 0);
    CHECK(recorder.stats().diverted == 4);
    check_refused(Errc::capture, {"cudaGraphGetNodes"}, [&] { step(true); });
  }
  CHECK(step(true) == 3);
  CHECK(step(false) == 3);
}

TEST_CASE("code that counts its nodes and then reads its graph finds its launches at every step", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  const bool by_edges = GENERATE(false, true);
  Recorder recorder{stream, always};
  for (int step = 0; step < 3; ++step) {
    recorder.capture([&](cudaStream_t s) {
      append_thrice(s, digits.data(), 1);
      cudaStreamCaptureStatus status{};
      cudaGraph_t graph = nullptr;
      std::size_t count = 0;
      must(cudaStreamGetCaptureInfo(s, &status, nullptr, &graph));
      must(cudaGraphGetNodes(graph, nullptr, &count));
      CHECK(count == 3);
      if (!by_edges) must(cudaGraphGetRootNodes(graph, nullptr, &count));
#if CUDART_VERSION >= 13000
      if (by_edges) must(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &count));
#else
      if (by_edges) must(cudaGraphGetEdges(graph, nullptr, nullptr, &count));
#endif
      CHECK(count == (by_edges ? 2 : 1));
    });
    recorder.submit();
  }
  CHECK(digits.to_vector(stream)[0] == 111'111'111);
}

TEST_CASE("diverted launches between captured nodes make a chain, which needs no exec", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(2, 0U);
  Recorder recorder{stream};
  recorder.capture([&](cudaStream_t s) {
    must(cudaMemsetAsync(digits.data(), 0, sizeof(unsigned), s));
    append<<<1, 1, 0, s>>>(digits.data(), 7);
    must(cudaMemcpyAsync(digits.data() + 1, digits.data(), sizeof(unsigned), cudaMemcpyDeviceToDevice, s));
  });
  CHECK(recorder.submit().route == Route::direct);
  CHECK(digits.to_vector(stream) == std::vector{7U, 7U});
}

TEST_CASE("an object that a library ties to a capture outlasts its diverted launches, and is then released",
          "[gpu]") {
  static std::atomic<int> released;
  released = 0;
  constexpr int steps = 80;
  const Stream stream{place()};
  const Buffer<unsigned> words{Host{}, {0U, 0U}};
  {
    Recorder recorder{stream, always};
    for (int step = 0; step < steps; ++step) {
      recorder.capture([&](cudaStream_t s) {
        cudaUserObject_t object = nullptr;
        must(cudaUserObjectCreate(
            &object, &released, [](void*) { ++released; }, 1, cudaUserObjectNoDestructorSync));
        must(cudaGraphRetainUserObject(graph_being_captured(s), object, 1, cudaGraphUserObjectMove));
        await_word<<<1, 1, 0, s>>>(words.data(), words.data() + 1);
      });
      recorder.submit();
    }
    CHECK(recorder.stats().diverted == steps);
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
    CHECK(released == 0);
    *static_cast<volatile unsigned*>(words.data()) = 1;
    stream.sync();
  }
  for (int i = 0; i < 2000 && released < steps; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  CHECK(released == steps);
}

TEST_CASE("a bad launch in a diverting capture fails at its call", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, always};
  check_refused(Errc::capture, {"failed"}, [&] {
    recorder.capture([&](cudaStream_t s) {
      append<<<1, 4096, 0, s>>>(digits.data(), 1);
      CHECK(cudaPeekAtLastError() != cudaSuccess);
    });
  });
}

TEST_CASE("a capture may wait for an outside event and destroy it", "[gpu]") {
  const Stream stream{place()};
  const Stream side{place()};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, always};
  for (unsigned digit = 1; digit < 6; digit += 2) {
    recorder.capture([&](cudaStream_t s) {
      const RawEvent fetched;
      append<<<1, 1, 0, side.native_handle()>>>(digits.data(), digit);
      must(cudaEventRecord(fetched.event, side.native_handle()));
      must(cudaStreamWaitEvent(s, fetched.event, cudaEventWaitExternal));
      append<<<1, 1, 0, s>>>(digits.data(), digit + 1);
    });
    recorder.submit();
    stream.sync();
  }
  CHECK(first_of(digits) == 123456);
}

TEST_CASE("a wait for an external record in the same capture is refused", "[gpu]") {
  const Stream side{place()};
  const RawEvent ready;
  Recorder recorder{Stream{place()}, always};
  check_refused(Errc::capture, {"cudaEventRecordExternal"}, [&] {
    recorder.capture([&](cudaStream_t s) {
      must(cudaEventRecordWithFlags(ready.event, s, cudaEventRecordExternal));
      must(cudaStreamWaitEvent(side.native_handle(), ready.event));
    });
  });
}

TEST_CASE("captured code may use a default stream, wait, allocate and read back", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  unsigned seen = 0;
  const std::vector<std::function<void(cudaStream_t)>> middles{
      [&](cudaStream_t) {
        append<<<1, 1, 0, cudaStreamLegacy>>>(digits.data(), 0);
        must(cudaMemcpyAsync(&seen, digits.data(), sizeof seen, cudaMemcpyDefault, cudaStreamLegacy));
        must(cudaStreamSynchronize(cudaStreamLegacy));
        seen /= 10;
        store_word<<<1, 1, 0, cudaStreamLegacy>>>(digits.data(), seen);
      },
      [&](cudaStream_t s) {
        unsigned local = 0;
        must(cudaMemcpyAsync(&local, digits.data(), sizeof local, cudaMemcpyDefault, s));
        must(cudaStreamSynchronize(s));
        seen = local;
      },
      [&](cudaStream_t) {
        must(cudaDeviceSynchronize());
        must(cudaMemcpy(&seen, digits.data(), sizeof seen, cudaMemcpyDefault));
      },
      [&](cudaStream_t s) {
        void* scratch = nullptr;
        must(cudaMalloc(&scratch, sizeof seen));
        must(cudaMemcpyAsync(scratch, digits.data(), sizeof seen, cudaMemcpyDefault, s));
        must(cudaMemcpyAsync(&seen, scratch, sizeof seen, cudaMemcpyDefault, s));
        must(cudaFree(scratch));
      },
      [&](cudaStream_t s) {
        unsigned* scratch = nullptr;
        must(cudaMallocAsync(&scratch, sizeof seen, s));
        must(cudaMemcpyAsync(scratch, digits.data(), sizeof seen, cudaMemcpyDefault, s));
        must(cudaStreamSynchronize(s));
        must(cudaMemcpyAsync(&seen, scratch, sizeof seen, cudaMemcpyDefault, s));
        must(cudaFreeAsync(scratch, s));
      },
      [&](cudaStream_t s) {
        unsigned local = 0;
        must(cudaMemcpyAsync(&local, digits.data(), sizeof local, cudaMemcpyDefault, s));
        for (int i = 0; i < 600; ++i) store_word<<<1, 1, 0, s>>>(digits.data(), 12);
        must(cudaStreamSynchronize(s));
        seen = local;
      }};
  for (const auto& middle : middles) {
    Recorder recorder{stream};
    for (int step = 0; step < 100; ++step) {
      seen = 0;
      recorder.fill(digits, 1U);
      recorder.capture([&](cudaStream_t s) {
        append<<<1, 1, 0, s>>>(digits.data(), 2);
        middle(s);
        append<<<1, 1, 0, s>>>(digits.data(), seen == 12 ? 3 : 9);
      });
      recorder.launch({}, append, digits, 4U);
      recorder.submit();
      REQUIRE(digits.to_vector()[0] == 1234);
    }
  }
}

TEST_CASE("a stream that is destroyed runs its pending calls first", "[gpu]") {
  const Words digits = filled(1, 0U);
  cudaStream_t stream = nullptr;
  must(cudaStreamCreate(&stream));
  {
    Recorder recorder{stream, always};
    recorder.launch({}, append, digits, 7U);
    must(cudaStreamDestroy(stream));
  }
  CHECK(first_of(digits) == 7);
}

}  // namespace cudag::test::steps
