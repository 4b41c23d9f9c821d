#pragma once

#include <boost/core/noncopyable.hpp>

#include "batch/kernel_chain.hpp"
#include "record/adaptive.hpp"
#include "record/launch_checks.hpp"

namespace cudag::detail {

/// Runs the launches that cudag-intercept sees in a function which is called with no capture. Each is
/// *relayed*: it is launched at once, as an exec of one node that its kernel keeps. That can take half as
/// long as a launch in the stream, and since nothing is held back, nothing has to be watched.
class LaunchRelay {
 public:
  /// While this exists, the thread's launches in `stream` are relayed. The device must be current.
  class Open : boost::noncopyable {
   public:
    Open(LaunchRelay& relay, CUstream stream);
    ~Open();

   private:
    LaunchRelay* outer_;
  };

  LaunchRelay(int device, LaunchChecks& checks, Adaptive& adaptive) noexcept
      : device_{device}, checks_{checks}, adaptive_{adaptive} {}

  /// Offers a launch to this thread's open relay, and returns whether it has been queued.
  [[nodiscard]] static bool offer(const RuntimeLaunch& launch);
  /// Makes that relay take no more, since the program is changing its stream or a kernel.
  static void stop() noexcept;

  [[nodiscard]] std::size_t launches() const noexcept { return launches_; }

 private:
  [[nodiscard]] bool take(const RuntimeLaunch& launch);
  /// Returns the kernel's exec, ready to run `batch`, or null.
  [[nodiscard]] KernelChain* exec_for(const LaunchBatch& batch);

  int device_;
  LaunchChecks& checks_;
  Adaptive& adaptive_;
  std::optional<CUstream> stream_;  // Set while launches are taken.
  std::vector<std::pair<CUfunction, KernelChain>> execs_;
  std::vector<std::byte> bytes_;
  std::size_t launches_ = 0;
};

}  // namespace cudag::detail
