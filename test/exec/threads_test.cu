#include <cuda_runtime.h>

#include <array>
#include <barrier>

#include "support/functors.hpp"
#include "support/loop.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__global__ void append_three(unsigned* digits) { *digits = *digits * 10 + 3; }

/// Adds an empty conditional node to the capture, and then a kernel.
void queue_branch(cudaStream_t stream, unsigned* digits) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph);
  cudaGraphNodeParams params{};
  params.type = cudaGraphNodeTypeConditional;
  params.conditional.type = cudaGraphCondTypeIf;
  params.conditional.size = 1;
  cudaGraphConditionalHandleCreate(&params.conditional.handle, graph, 1, cudaGraphCondAssignDefault);
  cudaGraphNode_t branch = nullptr;
#if CUDART_VERSION >= 13000
  cudaGraphAddNode(&branch, graph, nullptr, nullptr, 0, &params);
  cudaStreamUpdateCaptureDependencies(stream, &branch, nullptr, 1);
#else
  cudaGraphAddNode(&branch, graph, nullptr, 0, &params);
  cudaStreamUpdateCaptureDependencies(stream, &branch, 1);
#endif
  append_three<<<1, 1, 0, stream>>>(digits);
}

}  // namespace

TEST_CASE("eight threads run their own graphs, and all read a shared one", "[threads]") {
  constexpr unsigned threads = 8;
  constexpr unsigned rounds = 100;
  const auto out = filled(threads, 0U);
  const Param<unsigned> amount{1};
  const GraphDef shared;
  const Condition never = shared.condition(0);
  const Flow flow =
      shared.for_each(0, Add{}, concurrent(filled(1, 0U)), amount).named("idle") >> shared.if_then(never);
  std::atomic<unsigned> failures{0};
  std::barrier start{threads};
  const auto work = [&](unsigned id) {
    const Stream stream{place()};
    const GraphDef g;
    const auto node = g.for_each(1, AddFrom{}, out.slice(id, 1), filled(1, 0U));
    GraphExec exec{place()};
    start.arrive_and_wait();
    for (unsigned round = 1; round <= rounds; ++round) {
      node.set_arg(1, filled(1, round));
      if (round % 10 == 0) g.embed(shared);
      exec.update(g);
      exec.launch(stream);
      if (round % 20 == 0) shared.instantiate(place()).launch(stream);
      if ((flow | shared.nodes()).nodes().size() != 2 || shared.find("idle")->succ().size() != 1) ++failures;
    }
    stream.sync();
  };
  {
    std::vector<std::jthread> pool;
    for (unsigned id = 0; id < threads; ++id) pool.emplace_back(work, id);
  }
  CHECK(failures == 0);
  CHECK(out.to_vector() == std::vector<unsigned>(threads, rounds * (rounds + 1) / 2));
}

TEST_CASE("execs that have loops run one at a time on a device, and others run beside them", "[gpu]") {
  const Buffer<unsigned> digits{place(), {0U}};
  const auto appending = [&](unsigned digit) {
    const GraphDef g;
    add_loop(g, filled(1, 0U), 2).body().for_each(1, Append{}, digits, digit);
    return g;
  };
  GraphExec first = appending(1).instantiate(place());
  GraphExec second = appending(2).instantiate(place());
  const GraphDef plain;
  plain.for_each(1, Append{}, digits, 4U);
  GraphExec beside = plain.instantiate(place());
  const std::array streams{Stream{place()}, Stream{place()}, Stream{place()}};
  Recorder recorder{streams[2]};
  const auto record_branch = [&] {
    recorder.capture([&](cudaStream_t stream) { queue_branch(stream, digits.data()); });
    recorder.submit();
  };
  record_branch();
  for (GraphExec* exec : {&first, &second, &beside}) run(*exec);
  digits.assign({0U}, streams[2]);

  Gate gate{streams[0]};
  first.launch(streams[0]);
  beside.launch(streams[2]);
  streams[2].sync();
  second.launch(streams[1]);
  std::jthread opener{[&gate] {
    std::this_thread::sleep_for(std::chrono::milliseconds{50});
    gate.open();
  }};
  record_branch();
  for (const Stream& stream : streams) stream.sync();
  CHECK(digits.to_vector()[0] == 411223);
}

TEST_CASE("another thread cannot overtake an unsubmitted step, but can take it over", "[threads]") {
  const Stream stream{place()};
  const Buffer<unsigned> word = filled(1, 0U);
  Recorder recorder{stream};
  std::thread{[&] { recorder.fill(word, 7U); }}.join();
  check_refused(Errc::capture, {"another thread's Recorder"}, [&] { stream.sync(); });
  recorder.submit();
  CHECK(word.to_vector(stream)[0] == 7);
}
