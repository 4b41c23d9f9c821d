#pragma once

#include "driver/driver.hpp"

namespace cudag::detail {

/// Whether work queued in `stream` would be captured, or spoil a capture as it does in the legacy stream
/// beside a blocking one. Its device must be current.
inline bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = cu::StreamIsCapturing.attempt(stream, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return true;
  if (result != CUDA_SUCCESS) fail_driver("cuStreamIsCapturing", result);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace cudag::detail
