#pragma once

#include "driver/context.hpp"
#include "driver/event_state.hpp"
#include "support/exit.hpp"
#include "support/retired.hpp"

namespace cudag::detail {

/// An event that marks the end of a launch.
class LaunchFence final : public Fence {
 public:
  explicit LaunchFence(int device) : event{device} {}

  [[nodiscard]] bool passed() const noexcept override { return has_passed(event); }
  void wait_until_passed() const override {
    const DeviceScope scope{event.device()};
    const AwaitedWork awaited;
    cu::EventSynchronize(event);
  }

  SpareEvent event;
};

}  // namespace cudag::detail
