#pragma once

#include <cudag/detail/op.hpp>

#include "driver/fault_box.hpp"
#include "support/retired.hpp"

namespace cudag::detail {

/// Where the host nodes of one exec put their exceptions: the box of the launch that is running.
class FaultRoute {
 public:
  void point_to(std::shared_ptr<FaultBox> box) noexcept {
    const std::scoped_lock lock{mutex_};
    box_.swap(box);
  }
  void keep(std::exception_ptr fault) noexcept {
    const std::scoped_lock lock{mutex_};
    if (box_) box_->keep(std::move(fault));
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<FaultBox> box_;
};

/// What the driver's host node points to: a host callable, or a fill or copy of pageable memory.
class HostCall final : public Retired {
 public:
  HostCall(const Work& work, std::shared_ptr<FaultRoute> route, ResourcePtr staging = {});

  /// The function of the driver's node. With null, it does nothing.
  static void run(void* call) noexcept;

 private:
  Op op_;
  std::shared_ptr<FaultRoute> route_;
  ResourcePtr staging_;
};

}  // namespace cudag::detail
