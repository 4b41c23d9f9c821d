#pragma once

#include "common/compare.hpp"
#include "conjugate_gradients/solver.hpp"

namespace example {

/// A word of pinned memory. The last kernel writes it directly, which spares a host loop a copy.
struct HostFlag {
  unsigned* word;
  __device__ void set(unsigned value) const { *word = value; }
};

/// Calls `iterate`, which queues some iterations, until the device clears `again`.
template <class F>
void loop_on_host(const Solver& solver, HostFlag again, Stopwatch& host, F iterate) {
  cudaStream_t stream = solver.stream().native_handle();
  host.time([&] { solver.start(stream); });
  for (*again.word = 1; *again.word != 0; check(cudaStreamSynchronize(stream))) host.time(iterate);
}

struct RawCondition {
  cudaGraphConditionalHandle handle;
  __device__ void set(unsigned value) const { cudaGraphSetConditional(handle, value); }
};

inline RawExec hand_written_solve(const Solver& solver, int iterations_per_pass) {
  cudaStream_t stream = solver.stream().native_handle();
  cudaGraphNode_t started = nullptr;
  const RawGraph graph = capture_raw(stream, [&] {
    solver.start(stream);
    started = last_captured(stream);
  });

  RawCondition again{};
  check(cudaGraphConditionalHandleCreate(&again.handle, graph.get(), 1, cudaGraphCondAssignDefault));
  cudaGraphNodeParams params{};
  params.type = cudaGraphNodeTypeConditional;
  params.conditional.handle = again.handle;
  params.conditional.type = cudaGraphCondTypeWhile;
  params.conditional.size = 1;
  cudaGraphNode_t loop = nullptr;
  check(cudaGraphAddNode(&loop, graph.get(), &started, nullptr, 1, &params));

  cudaGraph_t body = params.conditional.phGraph_out[0];
  check(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeThreadLocal));
  solver.iterate(stream, iterations_per_pass, again);
  check(cudaStreamEndCapture(stream, &body));
  return instantiate_raw(graph);
}

}  // namespace example
