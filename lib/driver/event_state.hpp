#pragma once

#include <cudag/detail/op.hpp>
#include <cudag/event.hpp>

#include "driver/driver.hpp"
#include "driver/fault_box.hpp"
#include "driver/host_queue.hpp"

namespace cudag::detail {

/// A snapshot of an event's latest record. On a device, it also follows later records of the same `CUevent`.
struct EventPoint {
  [[nodiscard]] bool ready() const;
  void wait() const;

  /// Waits without throwing, as a host queue's task must. After a fault it returns at once.
  void wait_quietly() const noexcept;

  std::shared_ptr<const Resource> owner;
  std::shared_ptr<const HostMark> mark;  ///< Set if the event was recorded on the host.
  std::shared_ptr<FaultBox> faults;
  CUevent native = nullptr;
  int device = 0;
};

/// The state behind an `Event`. The `CUevent` is created when a device first uses the event.
class EventState final : public Resource, public std::enable_shared_from_this<EventState> {
 public:
  explicit EventState(EventOptions event_options) noexcept : options{event_options} {}

  /// Borrows an event that a capture found.
  EventState(CUevent borrowed, int device) noexcept : native_{borrowed}, device_{device}, owned_{false} {}

  ~EventState() override;

  [[nodiscard]] bool same_as(const Resource& other) const override;

  /// The driver's event, made on `device` if there is none yet.
  [[nodiscard]] CUevent on(int device) const;

  /// As `on`, for a node that records the event. Throws `Errc::unsupported` if another device owns the event.
  [[nodiscard]] CUevent to_record_on(int device) const;

  /// Queues a record in a stream of `device`, which is current.
  void record(int device, CUstream stream) const;

  /// Notes a record that was just queued. `mark` is null on a device.
  void recorded(std::shared_ptr<const HostMark> mark, std::shared_ptr<FaultBox> faults) const noexcept;

  [[nodiscard]] EventPoint latest() const;

  /// Throws `Errc::unsupported` if the latest record is on the host and has not passed.
  void check_device_can_wait() const;

  EventOptions options;

 private:
  mutable std::mutex mutex_;
  mutable CUevent native_ = nullptr;
  mutable int device_ = 0;
  mutable std::shared_ptr<const HostMark> mark_;
  mutable std::shared_ptr<FaultBox> faults_;
  bool owned_ = true;
};

}  // namespace cudag::detail
