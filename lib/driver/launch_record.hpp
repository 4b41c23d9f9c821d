#pragma once

// Tracks the launches that may still be running, so that a host access to a buffer can wait for those that
// use it.

#include <boost/core/noncopyable.hpp>
#include <cudag/stream.hpp>
#include <memory>

#include "driver/fault_box.hpp"
#include "driver/pending_step.hpp"
#include "support/retired.hpp"

namespace cudag::detail {

/// Reports which memory the launches of one exec or recorder use.
class MemoryUser {
 public:
  virtual ~MemoryUser() = default;
  /// Any thread may call this function.
  [[nodiscard]] virtual HostConflict conflict_with(const HostAccess& access) const = 0;
};

/// The fence that marks the end of one launch, and the box that receives the exceptions of its host nodes.
struct LastLaunch {
  std::shared_ptr<const Fence> fence;
  std::shared_ptr<FaultBox> faults;
  bool may_write_pageable = false;  ///< The launch has work that runs on the host, such as a staged copy.
};

/// The launches of one exec or recorder, which run one after another.
class LaunchRecord : boost::noncopyable {
 public:
  /// `user` must outlast this, or be replaced by `hand_over`.
  explicit LaunchRecord(const MemoryUser& user);
  ~LaunchRecord();

  void note(const Stream& stream, const LastLaunch& launch) noexcept;
  /// Notes that the last launch is all that `stream` has so far, and saves the cost of an event
  /// until one is needed. `launch` has the event of an earlier launch, or none. The stream must not be a
  /// default one, and `record_deferred_events` must be called before it is captured or destroyed.
  void defer(const Stream& stream, int device, const LastLaunch& launch) noexcept;
  /// Whether that event is still to come, and so will also cover the work that has been queued since.
  [[nodiscard]] bool is_deferred() const noexcept;
  /// Replaces the `MemoryUser`, for launches that outlive their exec. Without a replacement, those launches
  /// count as using all memory.
  void hand_over(std::unique_ptr<const MemoryUser> user) noexcept;

  struct State;

 private:
  std::shared_ptr<State> state_;
};

/// Records the events that `LaunchRecord::defer` has put off for `stream`.
void record_deferred_events(cudaStream_t stream) noexcept;

/// Waits for the launches that conflict with `access`, and rethrows what one of their host nodes threw.
void wait_for_launches(const HostAccess& access);

/// Waits for the launches that are known to write these bytes of pageable memory.
void wait_for_launches_that_write(ByteRange pageable);

/// Rethrows the first exception that a host node threw in `stream`, unless that has been done.
void rethrow_host_error(const Stream& stream);

}  // namespace cudag::detail
