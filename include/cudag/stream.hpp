#pragma once

#include <driver_types.h>

#include <cudag/event.hpp>
#include <cudag/location.hpp>
#include <memory>

namespace cudag {

namespace detail {
struct StreamState;

/// What stream 0 means in the file that names it.
enum class StreamZero : unsigned char { legacy, per_thread };
}  // namespace detail

struct StreamOptions {
  /// Leaves the stream unordered with CUDA's legacy default stream, as `cudaStreamNonBlocking` does.
  bool non_blocking = false;
};

/// A queue of work on a device, or on a thread of the host.
class CUDAG_API Stream {
 public:
  /// A new stream. It is ordered with CUDA's legacy default stream, as one from `cudaStreamCreate` is.
  /// On the host, the last handle waits for the queued work when it goes.
  explicit Stream(Location location, const StreamOptions& options = {});

  /// Borrows a raw stream, which stays the caller's. Stream 0 means what it does in the caller's file.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
  Stream(cudaStream_t raw, detail::StreamZero zero = detail::StreamZero::per_thread) noexcept
#else
  Stream(cudaStream_t raw, detail::StreamZero zero = detail::StreamZero::legacy) noexcept
#endif
      : raw_{raw == nullptr && zero == detail::StreamZero::per_thread ? cudaStreamPerThread : raw} {
  }

  // Moving copies, so that a moved-from handle does not turn into the default stream.
  Stream(const Stream&) = default;
  Stream& operator=(const Stream&) = default;

  /// Waits for the queued work, then rethrows the first exception that a host callable threw in it.
  void sync() const;

  /// Records a new event, or `event` again, after the work queued so far.
  [[nodiscard]] Event record(EventOptions options = {}) const;
  void record(const Event& event) const;

  /// Makes later work wait for the latest record of `event`.
  /// Throws `Errc::unsupported` if a device stream would wait for a host stream.
  void wait(const Event& event) const;

  [[nodiscard]] Location location() const;

  /// Throws `Errc::unsupported` on the host, where there is none.
  [[nodiscard]] cudaStream_t native_handle() const;

  friend bool operator==(const Stream&, const Stream&) = default;

 private:
  friend struct detail::Internals;

  std::shared_ptr<detail::StreamState> state_;
  cudaStream_t raw_ = nullptr;
};

}  // namespace cudag
