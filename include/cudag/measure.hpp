#pragma once

#include <cudag/graph_exec.hpp>

namespace cudag {

using Microseconds = std::chrono::duration<double, std::micro>;

/// Queues a write over as many bytes as the L2 cache of the stream's device holds, so that later work
/// finds its data in memory. Each thread has one buffer for each device. It is freed when the thread
/// exits, or after the flushes that are still queued then.
/// Throws `Errc::unsupported` on the host, and `Errc::capture` for a stream that is being captured.
CUDAG_API void flush_l2(const Stream& stream);

enum class Cache : unsigned char {
  warm,  ///< A launch finds in L2 what the one before left there.
  cold,  ///< `flush_l2` comes before each launch, and is not timed.
};

/// Sampling ends at `max_samples`. After `min_samples` it also ends at `time_limit`, or once the standard
/// error of the median device time is less than `tolerance` times that median.
struct MeasureOptions {
  Cache cache = Cache::warm;
  std::size_t warmups = 3;
  std::size_t min_samples = 20;
  std::size_t max_samples = 1000;
  double tolerance = 0.005;
  Milliseconds time_limit{2000};
};

struct Timing {
  Milliseconds median{};
  Milliseconds spread{};  ///< From the first quartile to the third.
  Milliseconds min{};
  Milliseconds max{};
  Milliseconds first_quartile{};
  Milliseconds third_quartile{};
  Milliseconds mean{};
  std::size_t samples = 0;
};

/// Sums up times of your own. Throws `Errc::bad_argument` if there are none.
[[nodiscard]] CUDAG_API Timing timing_of(std::vector<Milliseconds> samples);

struct Measurement {
  Timing device;   ///< From an event before the graph to an event after it.
  Timing enqueue;  ///< What the `launch` call took on the calling thread.
  std::size_t samples = 0;
  /// The stream is held while a launch is queued, which keeps the two times apart. This is true if the
  /// hold had to be given up, since a launch waited for the stream.
  bool device_includes_enqueue = false;
};

/// Launches `exec` again and again in `stream`, one launch at a time, and times it. What a host callable
/// throws ends the measurement. Throws `Errc::bad_argument` for options that allow no sample.
[[nodiscard]] CUDAG_API Measurement measure(GraphExec& exec, const Stream& stream,
                                            const MeasureOptions& options = {});

}  // namespace cudag
