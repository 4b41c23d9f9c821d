// Stream code that a graph cannot stand for is refused, with the cause and the way out.

#include "support/device.hpp"
#include "support/kernels.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

using StreamCode = std::function<void(cudaStream_t)>;

/// Tries the code in each of the three ways to capture.
void check_capture_refused(std::initializer_list<std::string_view> parts, const StreamCode& code) {
  const auto check = [&](const auto& action) {
    check_refused(Errc::capture, parts, action);
    static_cast<void>(cudaGetLastError());
  };
  const GraphDef graph;
  check([&] { graph.capture([&](cudaStream_t s) { code(s); }); });
  check([&] {
    Capture capture = graph.begin_capture();
    code(capture.stream());
    capture.end();
  });
  CHECK(graph.nodes().empty());
  Recorder recorder{Stream{gpu}};
  check([&] { recorder.capture([&](cudaStream_t s) { code(s); }); });
}

__global__ void set_value_from_device(const cudaGraphDeviceNode_t* node, unsigned value) {
  cudaGraphKernelNodeSetParam(*node, sizeof(unsigned*), value);
}

__global__ void required_cluster_size([[maybe_unused]] unsigned* out) {
#if __CUDA_ARCH__ >= 900
  *out = cooperative_groups::this_cluster().num_blocks();
#endif
}

}  // namespace

TEST_CASE("work in a default stream is refused at every capture", "[gpu]") {
  const Buffer<unsigned> out{gpu, {1U}};
  const int way = GENERATE(range(0, 4));
  CAPTURE(way);
  check_capture_refused({"default stream", "watch_default_stream"}, [&](cudaStream_t s) {
    store<<<1, 1, 0, s>>>(out.data(), 2);
    unsigned seen = 0;
    if (way == 0) store<<<1, 1, 0, cudaStreamLegacy>>>(out.data(), 3);
    if (way == 1) store<<<1, 1, 0, cudaStreamPerThread>>>(out.data(), 3);
    if (way == 2) cudaMemcpy(&seen, out.data(), sizeof seen, cudaMemcpyDefault);
    if (way == 3) cudaMemset(out.data(), 0, sizeof seen);
  });
  CHECK(first_of(out) == 1);
}

TEST_CASE("a failed capture says which kind of call failed, and what to do", "[gpu]") {
  const Buffer<unsigned> out{gpu, {1U}};
  const Stream other{gpu, {.non_blocking = true}};
  const Event outside = other.record();
  check_capture_refused({"cudaEventWaitExternal"},
                        [&](cudaStream_t s) { cudaStreamWaitEvent(s, outside.native_handle()); });
  check_capture_refused({"synchronization"}, [&](cudaStream_t s) { cudaStreamSynchronize(s); });
  check_capture_refused({"CaptureMode::relaxed"}, [&](cudaStream_t) {
    void* memory = nullptr;
    cudaMalloc(&memory, 8);
  });
  check_capture_refused({"a launch"}, [&](cudaStream_t s) { store<<<1, 4096, 0, s>>>(out.data(), 2); });
  check_capture_refused({"ended it"}, [&](cudaStream_t s) {
    cudaGraph_t part = nullptr;
    cudaStreamEndCapture(s, &part);
    cudaGraphDestroy(part);
    cudaStreamBeginCapture(s, cudaStreamCaptureModeThreadLocal);
    store<<<1, 1, 0, s>>>(out.data(), 2);
  });
}

TEST_CASE("an unread error from before a capture cannot hide an equal one in it", "[gpu]") {
  const Buffer<unsigned> out{gpu, {1U}};
  const GraphDef graph;
  const auto bad_launch = [&](cudaStream_t s) { store<<<1, 4096, 0, s>>>(out.data(), 2); };
  bad_launch(nullptr);
  check_refused(Errc::capture, {"earlier CUDA call", "cudaGetLastError"}, [&] { graph.capture(bad_launch); });
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("a graph's copy from pageable memory needs the promise that the source lasts", "[gpu]") {
  const Buffer<unsigned> out{gpu, {1U}};
  const std::vector<unsigned> source{7};
  const auto upload = [&](cudaStream_t s) {
    cudaMemcpyAsync(out.data(), source.data(), sizeof(unsigned), cudaMemcpyDefault, s);
  };
  const GraphDef graph;
  check_refused(Errc::capture, {"pageable", "pageable_sources"}, [&] { graph.capture(upload); });
  graph.capture({.pageable_sources = true}, upload);
  run(graph);
  CHECK(first_of(out) == 7);
}

TEST_CASE("what the device sets in a device-updatable node of a recorded capture takes effect", "[gpu]") {
  const Stream stream{gpu};
  const Buffer<unsigned> words{gpu, {0U, 0U}};
  const Buffer<cudaGraphDeviceNode_t> node{Host{}, 1};
  Recorder recorder{stream, always};
  for (const unsigned value : {11U, 12U}) {
    recorder.capture([&](cudaStream_t s) {
      set_value_from_device<<<1, 1, 0, s>>>(node.data(), value);
      // So many that a launch which uploads the exec is still doing so when the first kernel runs.
      for (int i = 0; i < 400; ++i) store<<<1, 1, 0, s>>>(words.data() + 1, 0);
      cudaLaunchAttribute updatable{};
      updatable.id = cudaLaunchAttributeDeviceUpdatableKernelNode;
      updatable.val.deviceUpdatableKernelNode.deviceUpdatable = 1;
      const cudaLaunchConfig_t config{1, 1, 0, s, &updatable, 1};
      cudaLaunchKernelEx(&config, store, words.data(), 999U);
      *node.data() = updatable.val.deviceUpdatableKernelNode.devNode;
    });
    recorder.submit();
    CHECK(words.to_vector(stream)[0] == value);
  }
}

TEST_CASE("a launch has the cluster size that its kernel requires at that time", "[gpu]") {
  SKIP_IF(!has_clusters(), "the device has no clusters");
  const Stream stream{gpu};
  const Buffer<unsigned> out{gpu, {0U, 0U, 0U}};
  const GraphDef graph;
  Recorder recorder{stream, always};
  for (const unsigned width : {2U, 4U, 2U}) {
    cudaFuncSetAttribute(required_cluster_size, cudaFuncAttributeRequiredClusterWidth,
                         static_cast<int>(width));
    cudaFuncSetAttribute(required_cluster_size, cudaFuncAttributeRequiredClusterHeight, 1);
    cudaFuncSetAttribute(required_cluster_size, cudaFuncAttributeRequiredClusterDepth, 1);
    recorder.launch({8, 1}, required_cluster_size, out.slice(0, 1));
    recorder.capture([&](cudaStream_t s) { required_cluster_size<<<8, 1, 0, s>>>(out.data() + 1); });
    recorder.submit();
    const Node node = graph.launch({8, 1}, required_cluster_size, out.slice(2, 1));
    graph.instantiate(gpu).launch(stream);
    node.destroy();
    CHECK(out.to_vector(stream) == std::vector(3, width));
  }
}
