#include "backends/capture/read_attributes.hpp"

#include <algorithm>

#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// The attributes since CUDA 12.8 that the driver can tell. Each is off when zero, and is kept unread.
const std::vector<CUlaunchAttributeID>& later_attributes(CUgraphNode node) {
  static const auto& readable = *new std::vector<CUlaunchAttributeID>{[node] {
    constexpr int last = 31;
    std::vector<CUlaunchAttributeID> ids;
    for (int number = CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT + 1; number <= last; ++number) {
      CUlaunchAttributeID id{};
      std::memcpy(&id, &number, sizeof id);
      auto value = zeroed<CUlaunchAttributeValue>();
      if (cu::GraphKernelNodeGetAttribute.attempt(node, id, &value) == CUDA_SUCCESS) ids.push_back(id);
    }
    return ids;
  }()};
  return readable;
}

}  // namespace

void read_attributes(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS& params, int device,
                     CUcontext green_context, const Placeholders& placeholders, Op& op) {
  const auto get = [node](CUlaunchAttributeID id) {
    auto value = zeroed<CUlaunchAttributeValue>();
    cu::GraphKernelNodeGetAttribute(node, id, &value);
    return value;
  };
  std::vector<std::pair<CUlaunchAttributeID, CUlaunchAttributeValue>> kept;
  const auto keep_if = [&](CUlaunchAttributeID id, const auto& is_set) {
    if (const CUlaunchAttributeValue value = get(id); is_set(value)) kept.emplace_back(id, value);
  };
  const auto not_zero = [](const CUlaunchAttributeValue& value) {
    return std::ranges::any_of(value.pad, [](char byte) { return byte != 0; });
  };

  LaunchFields fields{.grid = {params.gridDimX, params.gridDimY, params.gridDimZ},
                      .block = {params.blockDimX, params.blockDimY, params.blockDimZ},
                      .shared_bytes = params.sharedMemBytes,
                      .priority = get(CU_LAUNCH_ATTRIBUTE_PRIORITY).priority};
  placeholders.check_grid(fields.grid, fields.block);
  if (get(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative != 0) fields.flags = LaunchFields::cooperative;
  if (get(CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE).deviceUpdatableKernelNode.deviceUpdatable != 0)
    fail(Errc::unsupported,
         "the graph has a kernel node that another kernel updates, which cudag cannot read");
  keep_if(CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, [&](const auto& value) {
    const CUaccessPolicyWindow& window = value.accessPolicyWindow;
    if (window.num_bytes == 0 || !placeholders.moves(address(window.base_ptr))) return window.num_bytes != 0;
    fail(Errc::unsupported,
         "its access policy window lies in a Param's buffer or in graph memory, and cannot be ",
         "relocated with it: use a Buffer, or pass the Param to stream_task");
  });
  keep_if(CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, not_zero);
  if (const int major = Device{device}.compute_capability().major; major >= 9) {
    keep_if(CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN, not_zero);
    keep_if(CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP, [](const auto& value) {
      return value.memSyncDomainMap.default_ != 0 || value.memSyncDomainMap.remote != 1;
    });
    const auto size = get(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim;
    // The cluster of `__block_size__` comes with the kernel, whose grid need be no multiple of it.
    const LoadedFunction* function = size.x != 0 ? &as<Function>(op.subject).on(device) : nullptr;
    if (function != nullptr && (function->cluster_must_be_set || function->required_cluster.volume() == 0)) {
      fields.cluster = {static_cast<std::uint8_t>(size.x), static_cast<std::uint8_t>(size.y),
                        static_cast<std::uint8_t>(size.z)};
      // A kernel can tell a cluster of one block from none, and LaunchConfig cannot.
      if (size.x * size.y * size.z == 1) keep_if(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, not_zero);
    }
    // A capture says "spread" of every kernel that asked for nothing.
    keep_if(CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, [&](const auto& value) {
      return not_zero(value) &&
             (size.x != 0 || value.clusterSchedulingPolicyPreference != CU_CLUSTER_SCHEDULING_POLICY_SPREAD);
    });
    if (size.x != 0 && major >= 10) keep_if(CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION, not_zero);
  }
  for (const CUlaunchAttributeID id : later_attributes(node)) keep_if(id, not_zero);
  store(op.fields.data(), fields);
  if (kept.empty() && green_context == nullptr) return;
  auto others = std::make_shared<NativeAttributes>();
  others->values = std::move(kept);
  others->green_context = green_context;
  op.bindings.push_back({.source = std::move(others), .form = Binding::Form::object});
}

}  // namespace cudag::detail
