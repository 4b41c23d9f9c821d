#pragma once

#include <array>
#include <utility>

#include "signal_stream/stages.hpp"

namespace example {

inline constexpr std::size_t frame_bytes = frame_floats * sizeof(float);

enum class Stage : unsigned char { upload, notch, download };

/// Queues one frame, and calls `queued` after each stage that differs from frame to frame.
template <class F>
void queue_frame(const Lane& lane, const Request& request, F queued) {
  cudaStream_t stream = lane.stream.native_handle();
  float* work = lane.work.data();
  check(cudaMemcpyAsync(work, request.in.data(), frame_bytes, cudaMemcpyHostToDevice, stream));
  queued(Stage::upload);
  lane.transform(work, CUFFT_FORWARD);
  queue_for_each(stream, frame_floats, LowPass{}, work);
  if (request.with_notch) {
    queue_for_each(stream, frame_floats, Notch{}, work);
    queued(Stage::notch);
  }
  lane.transform(work, CUFFT_INVERSE);
  check(cudaMemcpyAsync(request.out.data(), work, frame_bytes, cudaMemcpyDeviceToHost, stream));
  queued(Stage::download);
}

struct StreamPipeline {
  const Lane& lane;

  void submit(const Request& request) const {
    queue_frame(lane, request, [](Stage) {});
  }
};

/// Knows every stage in advance. It switches the notch on and off, and sets the two copies in place.
class HandWrittenPipeline {
 public:
  explicit HandWrittenPipeline(const Lane& lane) : lane_{lane} {}

  void submit(const Request& request) {
    if (!exec_) prepare({request.in, request.out, with_notch_});
    float* work = lane_.work.data();
    check(cudaGraphExecMemcpyNodeSetParams1D(exec_.get(), node(Stage::upload), work, request.in.data(),
                                             frame_bytes, cudaMemcpyHostToDevice));
    check(cudaGraphExecMemcpyNodeSetParams1D(exec_.get(), node(Stage::download), request.out.data(), work,
                                             frame_bytes, cudaMemcpyDeviceToHost));
    if (std::exchange(with_notch_, request.with_notch) != request.with_notch)
      check(cudaGraphNodeSetEnabled(exec_.get(), node(Stage::notch), with_notch_ ? 1 : 0));
    check(cudaGraphLaunch(exec_.get(), lane_.stream.native_handle()));
  }

 private:
  cudaGraphNode_t& node(Stage stage) { return nodes_.at(static_cast<std::size_t>(stage)); }

  void prepare(const Request& request) {
    cudaStream_t stream = lane_.stream.native_handle();
    graph_ = capture_raw(stream, [&] {
      queue_frame(lane_, request, [&](Stage stage) { node(stage) = last_captured(stream); });
    });
    exec_ = instantiate_raw(graph_);
  }

  const Lane& lane_;
  bool with_notch_ = true;
  std::array<cudaGraphNode_t, 3> nodes_{};
  RawGraph graph_;
  RawExec exec_;
};

}  // namespace example
