#pragma once

#include "runtime/driver.hpp"

namespace cudag::detail {

/// Whether work queued in `stream` would be captured. Its device must be current.
inline bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cu::StreamIsCapturing(stream, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace cudag::detail
