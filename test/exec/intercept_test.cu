// This file is compiled with the per-thread default stream, and linked with cudag-intercept.

#include "exec/step_kernels.hpp"

namespace cudag::test::steps {
namespace {

std::size_t nodes_captured(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  std::size_t nodes = 0;
  must(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
  must(cudaGraphGetNodes(graph, nullptr, &nodes));
  return nodes;
}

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
  Recorder recorder{stream};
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
  Recorder recorder{stream};
  recorder.capture([&](cudaStream_t s) {
    append<<<1, 1, 0, s>>>(digits.data(), 1);
    append<<<1, 1, 0, fork.leave(s)>>>(digits.data(), 2);
    append<<<1, 1, 0, s>>>(beside.data(), 9);
    fork.join(s);
    append<<<1, 1, 0, s>>>(digits.data(), 3);
    std::thread{[&] { append<<<1, 1, 0, s>>>(digits.data(), 4); }}.join();
    append<<<1, 1, 0, s>>>(digits.data(), 5);
    CHECK(nodes_captured(s) == 3);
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
  Recorder recorder{stream};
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

}  // namespace cudag::test::steps
