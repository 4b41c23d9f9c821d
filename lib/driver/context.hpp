#pragma once

#include <boost/core/noncopyable.hpp>
#include <memory>

#include "driver/driver.hpp"

namespace cudag::detail {

/// The device's primary context, which the CUDA runtime uses too. It is kept until exit.
CUcontext context_of(int device);

/// Makes a device's context current for the lifetime of this object.
class ContextScope : boost::noncopyable {
 public:
  explicit ContextScope(int device) : ContextScope{context_of(device)} {}
  explicit ContextScope(CUcontext context) : context_{context} {
    cu::CtxGetCurrent(&previous_);
    if (previous_ != context_) cu::CtxSetCurrent(context_);
  }
  ~ContextScope() {
    if (previous_ != context_) cu::CtxSetCurrent.quietly(previous_);
  }

 private:
  CUcontext context_;
  CUcontext previous_ = nullptr;
};

/// Sets this thread's stream capture mode for the lifetime of this object.
class CaptureModeScope : boost::noncopyable {
 public:
  explicit CaptureModeScope(CUstreamCaptureMode mode) : other_{mode} {
    cu::ThreadExchangeStreamCaptureMode(&other_);
  }
  ~CaptureModeScope() { cu::ThreadExchangeStreamCaptureMode.quietly(&other_); }

 private:
  CUstreamCaptureMode other_;
};

/// Sets up the state in which the library calls the driver. The device is current and the stream capture mode
/// is relaxed, so that allocating, freeing, loading and polling cannot invalidate any capture.
class DeviceScope {
 public:
  explicit DeviceScope(int device) : context_{device} {}

 private:
  ContextScope context_;
  CaptureModeScope relaxed_{CU_STREAM_CAPTURE_MODE_RELAXED};
};

/// Runs `action` with `device` current and ignores any exception. This is meant for destructors.
template <class F>
void quietly_on(int device, const F& action) noexcept {
  try {
    const DeviceScope scope{device};
    action();
  } catch (...) {  // NOLINT(bugprone-empty-catch): after a fault or at exit, nothing is left to release.
  }
}

/// Borrows an idle stream, an event without timing or an empty graph from a pool. The device must be current.
template <class Handle>
class Spare : boost::noncopyable {
 public:
  explicit Spare(int device);
  ~Spare();

  operator Handle() const noexcept { return handle_; }
  [[nodiscard]] int device() const noexcept { return device_; }

  /// Resets the stream's attributes, such as its priority and access policy window, which user code
  /// may have set.
  void reset_attributes() const
    requires std::is_same_v<Handle, CUstream>
  {
    if (handle_ != nullptr) cu::StreamCopyAttributes(handle_, Spare{device_});
  }

  /// Keeps a stream that is no longer idle, or a graph that is no longer empty, from being lent again.
  void discard() noexcept { handle_ = nullptr; }

 private:
  int device_;
  Handle handle_;
};
using SpareStream = Spare<CUstream>;
using SpareEvent = Spare<CUevent>;
using SpareGraph = Spare<CUgraph>;

/// Whether the work before `event` has finished. Also true after a fault.
inline bool has_passed(const SpareEvent& event) noexcept {
  CUresult result = CUDA_SUCCESS;
  quietly_on(event.device(), [&] { result = cu::EventQuery.attempt(event); });
  return result != CUDA_ERROR_NOT_READY;
}

struct DestroyStream {
  void operator()(CUstream stream) const noexcept { cu::StreamDestroy.quietly(stream); }
};
using OwnedStream = std::unique_ptr<CUstream_st, DestroyStream>;

/// A new stream of the current context. Work that is queued in it outlives it.
OwnedStream make_stream(CUstream_flags flags = CU_STREAM_NON_BLOCKING);

struct DestroyEvent {
  void operator()(CUevent event) const noexcept { cu::EventDestroy.quietly(event); }
};
using OwnedEvent = std::unique_ptr<CUevent_st, DestroyEvent>;

/// A new event of the current context, without timing.
OwnedEvent make_event();

/// The context of `stream`. A green context is converted with `cuCtxFromGreenCtx`.
CUcontext context_of_stream(CUstream stream);

/// Waits for all work of the current device, without invalidating a capture as `cuCtxSynchronize` would.
void wait_for_device();

/// The lowest number that a stream or a kernel can have as its priority. No device attribute gives it.
int most_urgent_priority(int device);

/// The device of any context that the driver gave. Afterwards, the context can be made current.
int device_of(CUcontext context);

/// Whether `device` can be given access to the memory of `peer`.
bool can_reach(int device, int peer);

/// Whether work queued in `stream` would be captured or would invalidate a capture, as work in the legacy
/// default stream does while a blocking stream is captured. The stream's device must be current.
inline bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = cu::StreamIsCapturing.attempt(stream, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;
  if (result != CUDA_SUCCESS) fail_driver("cuStreamIsCapturing", result);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace cudag::detail

namespace cudag {
namespace cu = detail::cu;
using detail::DeviceScope;
}  // namespace cudag
