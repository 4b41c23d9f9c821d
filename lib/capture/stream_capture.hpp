#pragma once

#include <cudag/capture.hpp>

#include "capture/capture_guards.hpp"
#include "driver/capture_failure.hpp"
#include "driver/owned_graph.hpp"

namespace cudag::detail {

/// The device of the stream that `options` name, if they name one.
int device_for(const CaptureOptions& options, int otherwise);

struct Called {
  std::shared_ptr<const void> copies;  ///< The routine's copies of its object arguments.
  cudaError_t unread;                  ///< The error that the routine left unread in the CUDA runtime.
};

/// Calls `routine` in `stream`, which need not be captured. Throws `Errc::capture` if it throws or returns a
/// failure.
[[nodiscard]] Called call_routine(const StreamRoutine& routine, CUstream stream, const Work& arguments);

/// Throws `Errc::capture` unless `unread` is a success.
void refuse_unread(cudaError_t unread);

[[noreturn]] void refuse_empty_capture();

/// Captures a stream into a new driver graph. The graph is never an existing one, since a failed capture
/// destroys its graph. Destroying this object without calling `end` abandons the capture.
class StreamCapture : boost::noncopyable {
 public:
  /// Begins the capture. Without `stream`, captures a spare stream of the library's.
  StreamCapture(int device, std::optional<CUstream> stream, const CaptureOptions& options);
  ~StreamCapture();

  [[nodiscard]] CUstream stream() const noexcept { return stream_; }

  /// The driver's number for the capture.
  [[nodiscard]] cuuint64_t id() const noexcept { return id_; }

  /// Makes `end` look at the runtime's last error, for code that is called without `run`.
  void watch_errors(ErrorCalls calls) { last_error_.emplace(calls); }

  /// Calls `routine` with the device current, and returns the routine's copies of its object arguments.
  [[nodiscard]] std::shared_ptr<const void> run(const StreamRoutine& routine, const Work& arguments);

  /// Throws `Errc::capture`, naming the cause, if the capture failed or some of its work is missing.
  [[nodiscard]] OwnedGraph end();

  /// For a routine that has run on after `end`, throws if it left an error unread.
  void refuse_unread_error() const { refuse_unread(unread_error_); }

  /// Begins a new capture of the stream, after `end`.
  void begin();

 private:
  CUresult close(OwnedGraph& graph);
  [[nodiscard]] std::optional<Error> end_and_judge(OwnedGraph& graph);

  int device_;
  CaptureMode mode_;
  bool watches_default_stream_;
  std::optional<SpareStream> spare_;
  std::optional<DefaultStreamGuard> default_stream_;
  std::optional<LastErrorGuard> last_error_;
  ErrorLogPosition log_ = ErrorLogPosition::now();
  CUstream stream_ = nullptr;
  cuuint64_t id_ = 0;
  cudaError_t unread_error_ = cudaSuccess;
  bool open_ = false;
};

}  // namespace cudag::detail
