#pragma once

#include <optional>
#include <string>

#include "driver/driver.hpp"

namespace cudag::detail {

/// Whether `result` says that a call broke the rules of a stream capture, or met a capture that had failed.
constexpr bool is_capture_error(CUresult result) noexcept {
  return result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED && result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
}

/// The call that invalidated a stream capture.
struct FailedCall {
  CUresult result = CUDA_SUCCESS;
  std::string name;  ///< The driver's function.
};

/// A position in the driver's log of errors, which drivers have from CUDA 12.9 on. Once a capture has been
/// invalidated every call in it fails alike, so only this log tells which one was the first.
class ErrorLogPosition {
 public:
  /// The present end of the log.
  [[nodiscard]] static ErrorLogPosition now() noexcept;

  /// Finds the call after this position that invalidated a capture. Returns nothing if the driver has no log,
  /// or if later errors have pushed the call out of it.
  [[nodiscard]] std::optional<FailedCall> call_that_invalidated() const;

 private:
  std::optional<unsigned> position_;
};

}  // namespace cudag::detail
