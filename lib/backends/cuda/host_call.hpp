#pragma once

#include <cudag/detail/op.hpp>

#include "driver/fault_box.hpp"
#include "support/retired.hpp"

namespace cudag::detail {

/// Passes the exceptions of one exec's host nodes to the `FaultBox` of the running launch.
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

/// The user data of a driver host node: a host callable, or a fill or copy of pageable memory.
class HostCall final : public Retired {
 public:
  HostCall(const Work& work, std::shared_ptr<FaultRoute> route, ResourcePtr staging = {});

  /// The callback of the driver's host node. A null `call` does nothing.
  static void run(void* call) noexcept;

 private:
  Op op_;
  std::shared_ptr<FaultRoute> route_;
  ResourcePtr staging_;
};

}  // namespace cudag::detail
