#include "backends/capture/stream_capture.hpp"

#include "support/fail.hpp"

namespace cudag::detail {
namespace {

CUstreamCaptureMode native_mode(CaptureMode mode) noexcept {
  if (mode == CaptureMode::global) return CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode == CaptureMode::relaxed ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
}

[[noreturn]] void refuse_capture(CUresult result) {
  const char* cause = "";
  if (result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED) {
    cause = "it forked to another stream and never joined it back. Record an event there, and wait for it: ";
  } else if (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
    cause =
        "a launch in it failed, or a call was made that a capture forbids, such as a synchronization or "
        "cudaMalloc: ";
  }
  throw Error{Errc::capture, text("the capture failed: ", cause, describe(result)), result};
}

}  // namespace

int device_for(const CaptureOptions& options, int otherwise) {
  if (!options.stream) return otherwise;
  const Location location = options.stream->location();
  if (location.is_host()) fail(Errc::unsupported, "a stream on the host cannot be captured");
  return location.device().ordinal();
}

Called call_routine(const StreamRoutine& routine, CUstream stream, const Work& arguments,
                    DefaultStreamGuard* watch) {
  const LastErrorGuard last_error{routine.errors};
  try {
    auto copies = routine.call(stream, arguments);
    return {std::move(copies), last_error.take()};
  } catch (const FailedStatus& status) {
    static_cast<void>(last_error.take());
    const CaptureModeScope relaxed{CU_STREAM_CAPTURE_MODE_RELAXED};
    if (watch != nullptr) watch->finish();
    throw Error{Errc::capture, status.what(), status.driver_code()};
  } catch (const std::exception& error) {
    std::throw_with_nested(Error{Errc::capture, text("the captured function threw: ", error.what())});
  } catch (...) {
    std::throw_with_nested(Error{Errc::capture, "the captured function threw"});
  }
}

void refuse_unread(cudaError_t unread) {
  if (unread == cudaSuccess) return;
  throw Error{Errc::capture,
              text("the capture failed: a launch or another call in it failed with ",
                   describe(static_cast<CUresult>(unread)), ", so its work is missing. If that is ",
                   "meant, clear the error with cudaGetLastError"),
              unread};
}

void refuse_empty_capture() {
  fail(Errc::capture, "nothing was captured: the work must go to the stream that the capture gives. ",
       "If there may be none, set CaptureOptions::allow_empty");
}

StreamCapture::StreamCapture(int device, std::optional<CUstream> stream, CaptureMode mode, bool checked)
    : device_{device} {
  if (!stream) {
    const DeviceScope scope{device};
    stream = spare_.emplace(device);
  }
  stream_ = *stream;
  const ContextScope scope{device};
  if (const CUresult result = cu::StreamBeginCapture.attempt(stream_, native_mode(mode));
      result != CUDA_SUCCESS) {
    throw Error{
        Errc::capture,
        text("cannot capture the stream, which must not be the default stream or be captured already: ",
             describe(result)),
        result};
  }
  open_ = true;
  try {
    if (checked) default_stream_.emplace(device);
  } catch (...) {
    OwnedGraph abandoned;
    close(abandoned);
    throw;
  }
}

StreamCapture::~StreamCapture() {
  if (!open_) return;
  quietly_on(device_, [this] {
    OwnedGraph abandoned;
    close(abandoned);
  });
}

std::shared_ptr<const void> StreamCapture::run(const StreamRoutine& routine, const Work& arguments) {
  const ContextScope scope{device_};
  // An update runs relaxed, which would let the function make calls that its mode forbids.
  const CaptureModeScope ordinary{CU_STREAM_CAPTURE_MODE_GLOBAL};
  Called called = call_routine(routine, stream_, arguments, default_stream_ ? &*default_stream_ : nullptr);
  unread_error_ = called.unread;
  return std::move(called.copies);
}

OwnedGraph StreamCapture::end() {
  const DeviceScope scope{device_};
  OwnedGraph graph;
  const CUresult result = close(graph);
  if (default_stream_) default_stream_->finish();
  if (result != CUDA_SUCCESS) refuse_capture(result);
  refuse_unread(unread_error_);
  return graph;
}

CUresult StreamCapture::close(OwnedGraph& graph) {
  open_ = false;
  CUgraph captured = nullptr;
  const CUresult result = cu::StreamEndCapture.attempt(stream_, &captured);
  if (result == CUDA_SUCCESS) graph = OwnedGraph{captured, {device_}};
  // Only the thread that began a capture can end it, so the stream is of no use to anybody else.
  if (result == CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD && spare_) spare_->discard();
  if (spare_) spare_->reset_attributes();
  return result;
}

}  // namespace cudag::detail
