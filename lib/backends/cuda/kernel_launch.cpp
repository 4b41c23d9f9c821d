#include "backends/cuda/kernel_launch.hpp"

#include <algorithm>

#include "backends/owned_graph.hpp"
#include "graph/symbols.hpp"
#include "kernels/builtins.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

void check_shape(const LaunchConfig& config, const LoadedFunction& function) {
  constexpr unsigned deepest_block = 64;
  constexpr unsigned tallest_grid = 65535;
  const Dim block = config.block;
  const auto most = static_cast<unsigned>(function.max_threads);
  if (std::max({block.x, block.y, block.z}) > most || block.volume() > most) {
    fail(Errc::bad_argument, "its block of ", block.x, " x ", block.y, " x ", block.z,
         " threads is more than the ", most, " that its kernel can have on device ", function.device);
  }
  if (block.z > deepest_block)
    fail(Errc::bad_argument, "its block is ", block.z, " deep, and the limit is ", deepest_block);
  if (config.grid.x > INT32_MAX || std::max(config.grid.y, config.grid.z) > tallest_grid) {
    fail(Errc::bad_argument, "its grid of ", config.grid.x, " x ", config.grid.y, " x ", config.grid.z,
         " blocks is past the limit of ", INT32_MAX, " x ", tallest_grid, " x ", tallest_grid);
  }
}

void prepare_shared_memory(const LaunchConfig& config, const Function& function, int device) {
  // Small sizes too, since a library may have lowered the limit to what its last launch needed.
  if (config.shared_bytes == 0) return;
  const std::size_t total =
      config.shared_bytes + static_cast<std::size_t>(function.on(device).static_shared_bytes);
  if (std::cmp_greater(total, limits_of(device).shared_bytes)) {
    fail(Errc::bad_argument, "it needs ", total, " bytes of shared memory, and a block on device ", device,
         " can have ", limits_of(device).shared_bytes);
  }
  const DeviceScope scope{device};
  function.raise(device, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                 static_cast<int>(config.shared_bytes));
}

void prepare_cluster(const LaunchConfig& config, const Function& function, int device) {
  constexpr std::size_t largest_portable = 8;
  constexpr std::size_t largest = 16;
  const Dim required = function.on(device).required_cluster;
  const Dim grid = config.grid;
  const bool splits_a_cluster =
      function.on(device).cluster_must_be_set && required.volume() != 0 &&
      (grid.x % required.x != 0 || grid.y % required.y != 0 || grid.z % required.z != 0);
  if (required.volume() != 0 &&
      (splits_a_cluster || (config.cluster.volume() > 1 && config.cluster != required))) {
    fail(Errc::bad_argument, "its kernel was compiled for a cluster of ", required.x, " x ", required.y,
         " x ", required.z, ", which its grid or cluster does not fit");
  }
  const std::size_t blocks = config.cluster.volume();
  if (blocks == 1) return;
  if (limits_of(device).major < 9)
    fail(Errc::unsupported, "clusters need compute capability 9.0, which device ", device, " lacks");
  if (blocks > largest)
    fail(Errc::bad_argument, "its cluster has ", blocks, " blocks, and the limit is ", largest);
  if (blocks <= largest_portable) return;
  const DeviceScope scope{device};
  function.raise(device, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
}

int resident_blocks(const LaunchConfig& config, const LoadedFunction& function) {
  const DeviceScope scope{function.device};
  int per_multiprocessor = 0;
  cu::OccupancyMaxActiveBlocksPerMultiprocessor(&per_multiprocessor, function.handle,
                                                static_cast<int>(config.block.volume()), config.shared_bytes);
  return per_multiprocessor * limits_of(function.device).multiprocessors;
}

void check_cooperative(const LaunchConfig& config, const LoadedFunction& function) {
  const int resident = resident_blocks(config, function);
  if (std::cmp_greater(config.grid.volume(), resident)) {
    fail(Errc::bad_argument, "a cooperative grid must be resident all at once, but it has ",
         config.grid.volume(), " blocks and device ", function.device, " holds ", resident);
  }
}

}  // namespace

bool NativeAttributes::same_as(const Resource& other) const {
  const auto* peer = dynamic_cast<const NativeAttributes*>(&other);
  return peer != nullptr && green_context == peer->green_context &&
         std::ranges::equal(values, peer->values, [](const auto& a, const auto& b) {
           return a.first == b.first && std::ranges::equal(a.second.pad, b.second.pad);
         });
}

const CUDA_KERNEL_NODE_PARAMS& KernelLaunch::describe(const LoadedFunction& function, const Work& work,
                                                      Trigger trigger) {
  const std::byte* arguments = work.fields + launch_fields_bytes;
  if (!function.same_layout || trigger == Trigger::at_end) {
    moved_.resize(function.bytes);
    write_arguments(function, work, moved_.data());
    if (trigger == Trigger::at_end) store(moved_.data(), load<std::size_t>(arguments) | trigger_at_end);
    arguments = moved_.data();
  }
  const LaunchConfig config = config_of(work);
  describe(function.handle, config, arguments, function.bytes);
  if (config.cooperative) {
    // The driver refuses the flag on a node whose arguments came as one block.
    pointers_.clear();
    for (const Parameter& parameter : function.layout)
      pointers_.push_back(static_cast<std::byte*>(extra_[1]) + parameter.offset);
    params_.kernelParams = pointers_.data();
    params_.extra = nullptr;
  }
  return params_;
}

const CUDA_KERNEL_NODE_PARAMS& KernelLaunch::stand_in(const Op& op, int device) {
  // A node keeps its cluster size, also one that came with its kernel.
  const auto given = load<LaunchFields>(op.fields.data()).cluster;
  const Dim required = as<Function>(op.subject).on(device).required_cluster;
  const Dim grid = required.volume() != 0 ? required : Dim{given[0], given[1], given[2]};
  return describe(builtins_on(device).pass_on, {.grid = grid}, nullptr, 0);
}

void write_arguments(const LoadedFunction& function, const Work& work, std::byte* out) noexcept {
  const std::byte* arguments = work.fields + launch_fields_bytes;
  if (function.same_layout) {
    std::memcpy(out, arguments, function.bytes);
    return;
  }
  std::memset(out, 0, function.bytes);
  const std::span<const Parameter> host = as<Routine>(work.op->subject).parameters;
  for (std::size_t i = 0; i < host.size(); ++i) {
    std::memcpy(out + function.layout[i].offset, arguments + host[i].offset,
                std::min(host[i].size, function.layout[i].size));
  }
}

void prepare_launch(const Work& work, int device) {
  const auto& function = as<Function>(work.op->subject);
  const LaunchConfig config = config_of(work);
  check_shape(config, function.on(device));
  prepare_shared_memory(config, function, device);
  prepare_cluster(config, function, device);
  const LoadedFunction& loaded = function.on(device);
  if (loaded.cluster_must_be_set && loaded.required_cluster.volume() == 0 && config.cluster.volume() == 1 &&
      setting_of(*work.op) == nullptr) {
    fail(Errc::bad_argument, "its kernel was compiled to run in clusters: give one in the LaunchConfig");
  }
  if (config.cooperative) check_cooperative(config, function.on(device));
  // The driver would clamp it without a word.
  if (config.priority > 0 ||
      (config.priority < 0 && config.priority < limits_of(device).most_urgent_priority)) {
    fail(Errc::bad_argument, "its priority is ", config.priority, ", and device ", device, " has ",
         limits_of(device).most_urgent_priority, " to 0");
  }
}

CUcontext context_for(const Op& op, int device) {
  CUcontext green = op.kind == NodeKind::kernel ? green_context_of(op) : nullptr;
  return green != nullptr ? green : context_of(device);
}

bool crowds_device(const Work& work, int device) {
  const LaunchConfig config = config_of(work);
  const std::size_t twice = 2 * config.grid.volume();
  return std::cmp_greater(twice, limits_of(device).multiprocessors) &&
         std::cmp_greater(twice, resident_blocks(config, as<Function>(work.op->subject).on(device)));
}

std::size_t set_attributes(CUgraphNode node, const Work& work) {
  const LaunchConfig config = config_of(work);
  std::size_t calls = 0;
  const auto set = [&](CUlaunchAttributeID id, const auto& fill) {
    auto value = zeroed<CUlaunchAttributeValue>();
    fill(value);
    cu::GraphKernelNodeSetAttribute(node, id, &value);
    ++calls;
  };
  if (const Dim size = config.cluster; size.volume() > 1) {
    set(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
        [&](auto& value) { value.clusterDim = {size.x, size.y, size.z}; });
  }
  if (config.cooperative) set(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, [](auto& value) { value.cooperative = 1; });
  if (config.priority != 0)
    set(CU_LAUNCH_ATTRIBUTE_PRIORITY, [&](auto& value) { value.priority = config.priority; });
  if (const Resource* setting = setting_of(*work.op)) {
    for (const auto& attribute : static_cast<const NativeAttributes*>(setting)->values) {
      set(attribute.first, [&](auto& value) { value = attribute.second; });
    }
  }
  return calls;
}

}  // namespace cudag::detail
