#include "driver/stream_watch.hpp"

#include <utility>

namespace cudag::detail {

std::mutex& capture_begin_mutex() noexcept {
  static constinit std::mutex mutex;
  return mutex;
}

void StreamWatch::start(CUstream stream) {
  if (active() || is_capturing(stream)) return;
  log_ = ErrorLogPosition::now();
  const std::scoped_lock lock{capture_begin_mutex()};
  cu::StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  stream_ = stream;
}

StreamWatch::Outcome StreamWatch::stop() {
  const std::optional<CUstream> stream = std::exchange(stream_, std::nullopt);
  if (!stream) return Outcome::unused;
  CUgraph captured = nullptr;
  const CUresult result = cu::StreamEndCapture.attempt(*stream, &captured);
  if (is_capture_error(result) || result == CUDA_ERROR_ILLEGAL_STATE) return Outcome::call_failed;
  if (result != CUDA_SUCCESS) fail_driver("cuStreamEndCapture", result);
  std::size_t nodes = 0;
  cu::GraphGetNodes.quietly(captured, nullptr, &nodes);
  cu::GraphDestroy(captured);
  return nodes == 0 ? Outcome::unused : Outcome::work_queued;
}

}  // namespace cudag::detail
