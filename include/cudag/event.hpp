#pragma once

#include <driver_types.h>

#include <cudag/detail/api.hpp>
#include <cudag/detail/duration.hpp>
#include <memory>

namespace cudag {

namespace detail {
class EventState;
struct Internals;
}  // namespace detail

using Milliseconds = std::chrono::duration<double, std::milli>;

struct EventOptions {
  bool timing = true;          ///< Needed by `elapsed_since`. Recording is cheaper without it.
  bool blocking_sync = false;  ///< `sync` sleeps instead of spinning.

  friend bool operator==(const EventOptions&, const EventOptions&) = default;
};

/// A point in a stream or a graph. It belongs to the first device that uses it.
class CUDAG_API Event {
 public:
  Event() : Event{EventOptions{}} {}
  explicit Event(EventOptions options);

  // Moving copies, so that no handle is ever left empty.
  Event(const Event&) = default;
  Event& operator=(const Event&) = default;

  /// Those that it was made with. An event that a capture found has the defaults.
  [[nodiscard]] EventOptions options() const noexcept;

  /// Whether the work before the latest record is done. True if it was never recorded.
  [[nodiscard]] bool ready() const;

  /// Waits until `ready()`, then rethrows what a host callable threw on the recording stream.
  void sync() const;

  /// Waits for both events, and gives the time from `start` to this one.
  /// Throws `Errc::bad_argument` unless both were recorded, with timing, in the same place.
  [[nodiscard]] Milliseconds elapsed_since(const Event& start) const;

  /// The driver's event, made on the current device if no device has used this one yet.
  [[nodiscard]] cudaEvent_t native_handle() const;

  friend bool operator==(const Event&, const Event&) = default;

 private:
  friend struct detail::Internals;
  explicit Event(std::shared_ptr<detail::EventState> state) : state_{std::move(state)} {}

  std::shared_ptr<detail::EventState> state_;
};

}  // namespace cudag
