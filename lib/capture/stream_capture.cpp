#include "capture/stream_capture.hpp"

#include "driver/launch_record.hpp"
#include "driver/pending_step.hpp"
#include "driver/stream_watch.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

CUstreamCaptureMode native_mode(CaptureMode mode) noexcept {
  if (mode == CaptureMode::global) return CU_STREAM_CAPTURE_MODE_GLOBAL;
  return mode == CaptureMode::relaxed ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
}

constexpr const char* in_default_stream =
    "went to a default stream or waited for the device, and would not be in the graph. Give every launch, "
    "copy and "
    "library handle the stream of the capture. If another thread used the legacy default stream meanwhile, "
    "set "
    "CaptureOptions::watch_default_stream = false, and capture a non-blocking stream";
constexpr const char* waits_outside =
    "waits for an event that was recorded outside the capture. Wait for it before the capture, or pass "
    "cudaEventWaitExternal";
constexpr const char* needs_relaxed_mode =
    "is forbidden during a capture, as an allocation, a free, a texture object and a wait for other work "
    "are. Make "
    "the call before the capture, or set CaptureOptions::mode = CaptureMode::relaxed";
constexpr const char* waits_for_result =
    "waits for work that runs only after the capture has ended. End the capture, and launch it, before the "
    "wait";

/// What is wrong with a call that invalidated a capture, and how to fix it.
std::string explain(const FailedCall& call) {
  const bool waits = call.name == "cuStreamSynchronize" || call.name == "cuStreamQuery" ||
                     call.name == "cuCtxSynchronize" || call.result == CUDA_ERROR_CAPTURED_EVENT;
  const std::string subject = text("a call of ", call.name, " ");
  if (call.result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return subject + in_default_stream;
  if (call.result == CUDA_ERROR_STREAM_CAPTURE_ISOLATION) return subject + waits_outside;
  if (waits) return text(subject, "is a synchronization, and ", waits_for_result);
  if (call.result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) return subject + needs_relaxed_mode;
  return text("a launch or another call in it failed: ", call.name, " gave ", describe(call.result));
}

/// The error for a capture that ended with `result`. `call` is the one that invalidated it, if that is known.
Error capture_error(CUresult result, const std::optional<FailedCall>& call, bool default_stream_used) {
  std::string cause = describe(result);
  if (result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED) {
    cause = "it forked to another stream and never joined it back. Record an event there, and wait for it";
  } else if (call) {
    cause = explain(*call);
  } else if (default_stream_used) {
    cause = text("a call ", in_default_stream);
  } else if (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
    cause = text(
        "the driver does not say which call invalidated it. Either a launch in it failed; or a "
        "synchronization ",
        waits_for_result, "; or a call ", waits_outside, "; or a call ", needs_relaxed_mode);
  }
  return {Errc::capture, text("the capture failed: ", cause), result};
}

/// Whether `stream` is still in the capture with this id, which may have been invalidated.
bool is_same_capture(CUstream stream, cuuint64_t id) {
  CUstreamCaptureStatus status{};
  cuuint64_t present = 0;
  cu::StreamGetCaptureInfo.quietly(stream, &status, &present, nullptr, nullptr, nullptr, nullptr);
  return status == CU_STREAM_CAPTURE_STATUS_INVALIDATED ||
         (status == CU_STREAM_CAPTURE_STATUS_ACTIVE && present == id);
}

}  // namespace

int device_for(const CaptureOptions& options, int otherwise) {
  if (!options.stream) return otherwise;
  const Location location = options.stream->location();
  if (location.is_host()) fail(Errc::unsupported, "a stream on the host cannot be captured");
  return location.device().ordinal();
}

Called call_routine(const StreamRoutine& routine, CUstream stream, const Work& arguments) {
  const LastErrorGuard last_error{routine.errors};
  try {
    auto copies = routine.call(stream, arguments);
    return {std::move(copies), last_error.take()};
  } catch (const FailedStatus&) {
    static_cast<void>(last_error.take());
    throw;
  } catch (const std::exception& error) {
    static_cast<void>(last_error.take());
    std::throw_with_nested(Error{Errc::capture, text("the captured function threw: ", error.what())});
  } catch (...) {
    static_cast<void>(last_error.take());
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

StreamCapture::StreamCapture(int device, std::optional<CUstream> stream, const CaptureOptions& options)
    : device_{device}, mode_{options.mode}, watches_default_stream_{options.watch_default_stream} {
  if (options.stream) launch_pending_steps(&*options.stream);
  if (!stream) {
    const DeviceScope scope{device};
    stream = spare_.emplace(device);
  }
  stream_ = *stream;
  begin();
}

void StreamCapture::begin() {
  const ContextScope scope{device_};
  if (!spare_) record_deferred_events(stream_);
  std::unique_lock beginning{capture_begin_mutex()};
  const CUresult result = cu::StreamBeginCapture.attempt(stream_, native_mode(mode_));
  beginning.unlock();
  if (result != CUDA_SUCCESS) {
    throw Error{
        Errc::capture,
        text("cannot capture the stream, which must not be the default stream or be captured already: ",
             describe(result)),
        result};
  }
  open_ = true;
  try {
    CUstreamCaptureStatus status{};
    cu::StreamGetCaptureInfo(stream_, &status, &id_, nullptr, nullptr, nullptr, nullptr);
    if (watches_default_stream_) default_stream_.emplace(device_);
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
  // An update puts the thread in relaxed capture mode, which would let the function make forbidden calls.
  const CaptureModeScope ordinary{CU_STREAM_CAPTURE_MODE_GLOBAL};
  try {
    Called called = call_routine(routine, stream_, arguments);
    unread_error_ = called.unread;
    return std::move(called.copies);
  } catch (const Error& symptom) {
    if (!open_) throw;
    // The function may only have passed on the failure of a call that the capture forbids.
    const DeviceScope relaxed{device_};
    OwnedGraph abandoned;
    const std::optional<Error> cause = end_and_judge(abandoned);
    if (!cause || cause->driver_code() == CUDA_ERROR_STREAM_CAPTURE_UNJOINED) throw;
    const Error both{Errc::capture, text(symptom.what(), ", and ", cause->what()),
                     symptom.driver_code() != 0 ? symptom.driver_code() : cause->driver_code()};
    try {
      std::rethrow_if_nested(symptom);
    } catch (...) {
      std::throw_with_nested(both);
    }
    throw Error{both};
  }
}

OwnedGraph StreamCapture::end() {
  const DeviceScope scope{device_};
  if (last_error_) unread_error_ = last_error_->take();
  OwnedGraph graph;
  if (const std::optional<Error> error = end_and_judge(graph)) throw Error{*error};
  refuse_unread(unread_error_);
  return graph;
}

std::optional<Error> StreamCapture::end_and_judge(OwnedGraph& graph) {
  const bool restarted = !is_same_capture(stream_, id_);
  const CUresult result = close(graph);
  const bool default_stream_used = default_stream_ && default_stream_->finish();
  if (restarted) {
    return Error{
        Errc::capture,
        "the capture failed: the captured code ended it, so a part of its work is not in the graph. Make "
        "the call that cannot be captured between two captures"};
  }
  if (result == CUDA_SUCCESS && !default_stream_used) return std::nullopt;
  return capture_error(result, log_.call_that_invalidated(), default_stream_used);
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
