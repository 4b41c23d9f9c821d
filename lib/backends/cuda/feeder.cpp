#include "backends/cuda/feeder.hpp"

#include "driver/owned_graph.hpp"
#include "kernels/builtins.hpp"
#include "kinds/raw_words.hpp"
#include "order/uses.hpp"

namespace cudag::detail {
namespace {

bool count_is_fed(const Work& kernel) {
  return reads_own_count(kernel) && (takes_stored_pointers(*kernel.op) || may_overwrite_count(*kernel.op));
}

}  // namespace

bool needs_feeder(const Work& kernel) { return has_feeds(*kernel.op) || count_is_fed(kernel); }

Feeds feeds_of(const Work& kernel, CUgraphDeviceNode target, int device) {
  const LoadedFunction& function = as<Function>(kernel.op->subject).on(device);
  auto feeds = zeroed<Feeds>();
  feeds.node = target;
  for_each_feed(kernel, [&](const FeedRecord& feed) {
    const Parameter& place = function.layout[feed.argument];
    feeds.list[feeds.size++] = {feed.locator, static_cast<std::uint16_t>(place.offset),
                                static_cast<std::uint16_t>(place.size), feed.type};
  });
  // Feed the count even if that is no longer needed, or the node would keep a stale count from an earlier
  // feed.
  if (reads_own_count(kernel)) feeds.count = load<std::uint64_t>(kernel.fields + launch_fields_bytes);
  return feeds;
}

const CUDA_KERNEL_NODE_PARAMS& describe_feeder(KernelLaunch& launch, const Feeds& feeds, int device) {
  return launch.describe(builtins_on(device).feed, {}, &feeds, sizeof feeds);
}

CUgraphDeviceNode make_device_updatable(CUgraphNode node) {
  auto value = zeroed<CUlaunchAttributeValue>();
  value.deviceUpdatableKernelNode.deviceUpdatable = 1;
  cu::GraphKernelNodeSetAttribute(node, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, &value);
  cu::GraphKernelNodeGetAttribute(node, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE, &value);
  return value.deviceUpdatableKernelNode.devNode;
}

}  // namespace cudag::detail
