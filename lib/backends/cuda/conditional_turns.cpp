#include "backends/cuda/conditional_turns.hpp"

#include <cudag/detail/small_vector.hpp>
#include <mutex>
#include <vector>

#include "driver/owned_graph.hpp"

namespace cudag::detail {
namespace {

/// The latest launch that has conditional nodes on one device.
struct LatestConditionalLaunch {
  std::mutex mutex;
  std::shared_ptr<const SpareEvent> end;
};

LatestConditionalLaunch& latest_conditional_launch(int device) {
  static auto& launches = *new std::vector<LatestConditionalLaunch>(static_cast<std::size_t>(device_count()));
  return launches[static_cast<std::size_t>(device)];
}

}  // namespace

void launch_in_turn(CUgraphExec exec, CUstream stream, int device, std::span<const int> conditional_devices) {
  if (conditional_devices.empty()) return launch_exec(exec, stream, device);
  const auto end = std::make_shared<const SpareEvent>(device);
  SmallVector<std::unique_lock<std::mutex>, 1> locks;
  for (const int where : conditional_devices) {
    LatestConditionalLaunch& latest = latest_conditional_launch(where);
    locks.push_back(std::unique_lock{latest.mutex});
    if (latest.end) cu::StreamWaitEvent(stream, *latest.end, 0);
  }
  launch_exec(exec, stream, device);
  // The launch is queued, so nothing may throw. The caller's next call on the stream reports a failure.
  cu::EventRecord.quietly(*end, stream);
  for (const int where : conditional_devices) latest_conditional_launch(where).end = end;
}

}  // namespace cudag::detail
