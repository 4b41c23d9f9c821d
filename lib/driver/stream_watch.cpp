#include "driver/stream_watch.hpp"

#include <utility>

namespace cudag::detail {

std::mutex& capture_begin_mutex() noexcept {
  static constinit std::mutex mutex;
  return mutex;
}

void StreamWatch::start(CUstream stream) {
  if (active() || is_capturing(stream)) return;
  if (!graph_) graph_.emplace(device_);
  const std::scoped_lock lock{capture_begin_mutex()};
  cu::StreamBeginCaptureToGraph(stream, *graph_, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_RELAXED);
  stream_ = stream;
}

StreamWatch::Outcome StreamWatch::stop() {
  const std::optional<CUstream> stream = std::exchange(stream_, std::nullopt);
  if (!stream) return Outcome::unused;
  CUgraph captured = nullptr;
  const CUresult result = cu::StreamEndCapture.attempt(*stream, &captured);
  std::size_t nodes = 0;
  if (result == CUDA_SUCCESS) cu::GraphGetNodes.quietly(captured, nullptr, &nodes);
  if (result == CUDA_SUCCESS && captured == *graph_ && nodes == 0) return Outcome::unused;

  // A failed capture has destroyed its graph, and code that ended the capture has taken it.
  graph_->discard();
  graph_.reset();
  if (is_capture_error(result) || result == CUDA_ERROR_ILLEGAL_STATE) return Outcome::call_failed;
  if (result != CUDA_SUCCESS) fail_driver("cuStreamEndCapture", result);
  cu::GraphDestroy(captured);
  return nodes == 0 ? Outcome::unused : Outcome::work_queued;
}

}  // namespace cudag::detail
