#pragma once

#include <cudag/capture.hpp>

#include "backends/capture/capture_guards.hpp"
#include "backends/owned_graph.hpp"

namespace cudag::detail {

/// The device of the stream that `options` name, if they name one.
int device_for(const CaptureOptions& options, int otherwise);

struct Called {
  std::shared_ptr<const void> copies;  ///< Of its arguments that are objects.
  cudaError_t unread;                  ///< The error that it left in the runtime.
};

/// Calls `routine` in `stream`, which need not be captured. Throws `Errc::capture` if it throws or returns a
/// failure. `watch` may be null.
[[nodiscard]] Called call_routine(const StreamRoutine& routine, CUstream stream, const Work& arguments,
                                  DefaultStreamGuard* watch);

/// Throws `Errc::capture` unless `unread` is a success.
void refuse_unread(cudaError_t unread);

[[noreturn]] void refuse_empty_capture();

/// One capture of a stream, into a driver graph of its own, since a failed capture destroys the graph that it
/// went into. If it goes without `end`, it is abandoned.
class StreamCapture : boost::noncopyable {
 public:
  /// With no stream, it takes a private one.
  StreamCapture(int device, std::optional<CUstream> stream, CaptureMode mode, bool checked);
  ~StreamCapture();

  [[nodiscard]] CUstream stream() const noexcept { return stream_; }

  /// Calls `routine` with the device current, and gives what that does.
  [[nodiscard]] std::shared_ptr<const void> run(const StreamRoutine& routine, const Work& arguments);

  /// Throws `Errc::capture`, naming the cause, if the capture failed or some of its work is missing.
  [[nodiscard]] OwnedGraph end();

 private:
  CUresult close(OwnedGraph& graph);

  int device_;
  std::optional<SpareStream> spare_;
  std::optional<DefaultStreamGuard> default_stream_;
  CUstream stream_ = nullptr;
  cudaError_t unread_error_ = cudaSuccess;
  bool open_ = false;
};

}  // namespace cudag::detail
