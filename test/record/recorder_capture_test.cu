#include "record/step_kernels.hpp"

namespace cudag::test::steps {
namespace {

__global__ void set_branch(cudaGraphConditionalHandle handle, unsigned taken) {
  cudaGraphSetConditional(handle, taken);
}

/// Adds a branch to a capture, as the CUDA samples do.
void append_if(cudaStream_t stream, unsigned* digits, unsigned digit, unsigned taken) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  const cudaGraphNode_t* last = nullptr;
  std::size_t count = 0;
  const auto look = [&] {
#if CUDART_VERSION >= 13000
    must(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &last, nullptr, &count));
#else
    must(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &last, &count));
#endif
  };
  look();
  cudaGraphNodeParams params{};
  params.type = cudaGraphNodeTypeConditional;
  params.conditional.type = cudaGraphCondTypeIf;
  params.conditional.size = 1;
  must(cudaGraphConditionalHandleCreate(&params.conditional.handle, graph));
  set_branch<<<1, 1, 0, stream>>>(params.conditional.handle, taken);
  look();
  cudaGraphNode_t branch = nullptr;
#if CUDART_VERSION >= 13000
  must(cudaGraphAddNode(&branch, graph, last, nullptr, count, &params));
  must(cudaStreamUpdateCaptureDependencies(stream, &branch, nullptr, 1, cudaStreamSetCaptureDependencies));
#else
  must(cudaGraphAddNode(&branch, graph, last, count, &params));
  must(cudaStreamUpdateCaptureDependencies(stream, &branch, 1, cudaStreamSetCaptureDependencies));
#endif
  const Stream body{Device{0}};
  must(cudaStreamBeginCaptureToGraph(body.native_handle(), params.conditional.phGraph_out[0], nullptr,
                                     nullptr, 0, cudaStreamCaptureModeRelaxed));
  append<<<1, 1, 0, body.native_handle()>>>(digits, digit);
  must(cudaStreamEndCapture(body.native_handle(), nullptr));
}

/// A launch that cudag-intercept leaves to the capture.
void append_captured(cudaStream_t stream, unsigned* digits, unsigned digit) {
  std::array<void*, 2> arguments{&digits, &digit};
  must(cudaLaunchCooperativeKernel(reinterpret_cast<const void*>(append), 1, 1, arguments.data(), 0, stream));
}

}  // namespace

TEST_CASE("a step that is one capture is updated whole, and one with other calls is patched", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, always};
  const auto capture = [&](unsigned digit, int times) {
    recorder.capture([&](cudaStream_t s) {
      CHECK(s == stream.native_handle());
      for (int i = 0; i < times; ++i) append_captured(s, digits.data(), digit);
    });
  };
  capture(1, 2);
  CHECK(digits_after(Route::rebuilt, recorder, stream, digits) == 11);
  capture(2, 2);
  CHECK(digits_after(Route::whole, recorder, stream, digits) == 22);
  capture(3, 1);
  CHECK(digits_after(Route::rebuilt, recorder, stream, digits) == 3);
  capture(4, 2);
  CHECK(digits_after(Route::cached, recorder, stream, digits) == 44);
  CHECK(recorder.graph().size() == 2);
  for (const auto& [digit, route] :
       {std::pair{5U, Route::rebuilt}, {5U, Route::unchanged}, {6U, Route::patched}}) {
    capture(digit, 1);
    capture(9, 0);
    recorder.launch({}, append, digits, 1U);
    capture(2, 1);
    CHECK(digits_after(route, recorder, stream, digits) == 100 * digit + 12);
  }
}

// The driver's whole update reports success for some of these, and keeps the old size.
TEST_CASE("a captured kernel gets each new cluster size", "[gpu]") {
  SKIP_IF(!has_clusters(), "the device has no clusters");
  const Stream stream{place()};
  const Words cells = filled(2, 0U);
  Recorder recorder{stream, always};
  for (const unsigned size : {2, 4, 0, 2, 0, 4, 1}) {
    recorder.capture([&](cudaStream_t s) {
      cudaLaunchAttribute cluster{};
      cluster.id = cudaLaunchAttributeClusterDimension;
      cluster.val.clusterDim = {size, 1, 1};
      const cudaLaunchConfig_t config{4, 1, 0, s, &cluster, size > 0 ? 1U : 0U};
      return cudaLaunchKernelEx(&config, stir, cells.data(), cells.data() + 1, 0U, 1U);
    });
    recorder.submit();
    CHECK(cells.to_vector(stream)[0] == 1000 * std::max(size, 1U) + 4);
    cells.assign({0U, 0U});
  }
}

TEST_CASE("branches keep their cluster sizes when a join waits for them in another order", "[gpu]") {
  SKIP_IF(!has_clusters(), "the device has no clusters");
  const Stream stream{place()};
  const Words cells = filled(4, 0U);
  const std::array<Fork, 2> forks;
  const std::array sizes{2U, GENERATE(0U, 4U)};
  const auto launch = [&](cudaStream_t s, unsigned size, unsigned cell) {
    cudaLaunchAttribute cluster{};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {size, 1, 1};
    const cudaLaunchConfig_t config{4, 1, 0, s, &cluster, size > 0 ? 1U : 0U};
    must(cudaLaunchKernelEx(&config, stir, cells.data() + cell, cells.data() + 3, 0U, 1U));
  };
  Recorder recorder{stream, always};
  for (unsigned step = 0; step < 4; ++step) {
    recorder.capture([&](cudaStream_t s) {
      for (unsigned i = 0; i < 2; ++i) launch(forks.at(i).leave(s), sizes.at(i), i);
      for (unsigned i = 0; i < 2; ++i) forks.at((i + step) % 2).join(s);
      launch(s, 0, 2);
    });
    recorder.submit();
    CHECK(cells.to_vector(stream) == std::vector{2004U, 1000 * std::max(sizes[1], 1U) + 4, 1004U, 0U});
    cells.assign({0U, 0U, 0U, 0U});
  }
}

TEST_CASE("a capture may hold a branch, among other calls", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, always};
  for (const unsigned taken : {1, 0, 1}) {
    recorder.launch({}, append, digits, 1U);
    recorder.capture({.mode = CaptureMode::relaxed}, [&](cudaStream_t s) {
      append<<<1, 1, 0, s>>>(digits.data(), 2);
      append_if(s, digits.data(), 3, taken);
      append<<<1, 1, 0, s>>>(digits.data(), 4);
    });
    recorder.launch({}, append, digits, 5U);
    CHECK(digits_after(Route::rebuilt, recorder, stream, digits) == (taken != 0 ? 12345 : 1245));
  }
  CHECK(recorder.stats().cache.size == 0);
  check_refused(Errc::unsupported, {"conditional"}, [&] { static_cast<void>(recorder.graph()); });
}

TEST_CASE("captured allocations keep their addresses, and may outlive their step", "[gpu]") {
  const Stream stream{place()};
  const Words out = filled(4, 0U);
  // The driver mixes them up only once it has memory from earlier rounds.
  const unsigned round = GENERATE(range(0U, 8U));
  Recorder recorder{stream, always};
  std::array<unsigned*, 4> words{};
  for (unsigned t = 0; t < words.size(); ++t) {
    recorder.capture([&](cudaStream_t s) { must(cudaMallocAsync(&words.at(t), sizeof(unsigned), s)); });
    const auto clear = [](cudaStream_t s, unsigned* word) {
      return cudaMemsetAsync(word, 0, sizeof *word, s);
    };
    if (round % 2 == 0) recorder.capture([&](cudaStream_t s) { return clear(s, words.at(t)); });
    if (round % 2 == 1) recorder.stream_task(clear, words.at(t));
    recorder.launch({}, append, words.at(t), t + 1);
    recorder.submit();
  }
  if (round >= 4) recorder = Recorder{stream, always};
  for (unsigned t = 0; t < words.size(); ++t) {
    recorder.copy(out.slice(t, 1), std::span{words.at(t), 1});
    recorder.capture([&](cudaStream_t s) { return cudaFreeAsync(words.at(t), s); });
    recorder.submit();
  }
  CHECK(out.to_vector(stream) == std::vector{1U, 2U, 3U, 4U});
}

TEST_CASE("a captured copy of what an earlier capture of the step allocates is refused", "[gpu]") {
  const Stream stream{place()};
  const Words out = filled(1, 0U);
  Recorder recorder{stream, always};
  unsigned* word = nullptr;
  recorder.capture([&](cudaStream_t s) { return cudaMallocAsync(&word, sizeof *word, s); });
  check_refused(Errc::capture, {"not allocated", "submit in between"}, [&] {
    recorder.capture([&](cudaStream_t s) {
      return cudaMemcpyAsync(out.data(), word, sizeof *word, cudaMemcpyDefault, s);
    });
  });
}

TEST_CASE("a failed capture drops the step, names its cause, and leaves the recorder usable", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  const Fork fork;
  Recorder recorder{stream, {.checked = true, .graphs = Graphs::always}};
  const auto refused = [&](std::string_view cause, const std::function<void(cudaStream_t)>& code) {
    recorder.launch({}, append, digits, 9U);
    check_refused(Errc::capture, {cause}, [&] {
      recorder.capture([&](cudaStream_t s) {
        append<<<1, 1, 0, s>>>(digits.data(), 8);
        code(s);
      });
    });
    static_cast<void>(cudaGetLastError());
    recorder.launch({}, append, digits, 1U);
    recorder.submit();
    CHECK(digits.to_vector(stream)[0] == 1);
    digits.assign({0U});
  };
  refused("out of tea", [](cudaStream_t) { throw std::runtime_error{"out of tea"}; });
  refused("synchronization", [](cudaStream_t s) { cudaStreamSynchronize(s); });
  refused("never joined", [&](cudaStream_t s) { append<<<1, 1, 0, fork.leave(s)>>>(digits.data(), 7); });
  refused("failed", [&](cudaStream_t s) { append<<<0, 1, 0, s>>>(digits.data(), 7); });
  refused("failed", [&](cudaStream_t s) { append<<<1, 2048, 0, s>>>(digits.data(), 7); });
  refused("failed", [&](cudaStream_t s) { append<<<1, 1, 100'000, s>>>(digits.data(), 7); });
  refused("default stream", [&](cudaStream_t) { append<<<1, 1>>>(digits.data(), 7); });
  refused("cannot use that recorder", [&](cudaStream_t) { recorder.fill(digits, 7U); });
  if (intercepted) return;  // The copy then takes a snapshot.
  refused("variable of the captured function", [&](cudaStream_t s) {
    const unsigned local = 7;
    cudaMemcpyAsync(digits.data(), &local, sizeof local, cudaMemcpyDefault, s);
  });
}

TEST_CASE("a recorder in the default stream captures a private one, and refuses work that stays behind",
          "[gpu]") {
  const Stream stream{cudaStream_t{}};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, always};
  recorder.launch({}, append, digits, 1U);
  recorder.capture([&](cudaStream_t s) { append<<<1, 1, 0, s>>>(digits.data(), 2); });
  recorder.stream_task([](cudaStream_t s, unsigned* to) { append<<<1, 1, 0, s>>>(to, 3); }, digits);
  CHECK(digits_after(Route::rebuilt, recorder, stream, digits) == 123);
  check_refused(Errc::capture, {"default stream"},
                [&] { recorder.capture([&](cudaStream_t) { append<<<1, 1>>>(digits.data(), 2); }); });
  static_cast<void>(cudaGetLastError());
}

TEST_CASE("in a direct step, code may allocate and wait, and follows the calls before it", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, {.direct_steps = 1, .graphs = Graphs::always}};
  Words lazy;
  for (unsigned t = 1; t <= 2; ++t) {
    recorder.launch({}, append, digits, t);
    recorder.capture([&](cudaStream_t s) {
      if (lazy.empty()) lazy = Words{place(), digits.to_vector(Stream{s})};
      must(cudaMemcpyAsync(digits.data(), lazy.data(), sizeof(unsigned), cudaMemcpyDefault, s));
    });
    recorder.launch({}, append, digits, t + 4);
    CHECK(digits_after(t == 1 ? Route::direct : Route::rebuilt, recorder, stream, digits) == 14 + t);
    if (t == 1)
      check_refused(Errc::unsupported, {"direct_steps"}, [&] { static_cast<void>(recorder.graph()); });
  }
}

}  // namespace cudag::test::steps
