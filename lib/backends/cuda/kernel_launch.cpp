#include "backends/cuda/kernel_launch.hpp"

#include <algorithm>
#include <cudag/device.hpp>

#include "driver/context.hpp"
#include "kernels/builtins.hpp"
#include "kernels/launch_attributes.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

void check_dimensions(const LaunchConfig& config, const LoadedFunction& function) {
  constexpr unsigned deepest_block = 64;
  constexpr unsigned tallest_grid = 65535;
  function.threads_of(config.block);
  if (config.block.z > deepest_block)
    fail(Errc::bad_argument, "its block is ", config.block.z, " deep, and the limit is ", deepest_block);
  if (config.grid.x > INT32_MAX || std::max(config.grid.y, config.grid.z) > tallest_grid) {
    fail(Errc::bad_argument, "its grid of ", config.grid.x, " x ", config.grid.y, " x ", config.grid.z,
         " blocks is past the limit of ", INT32_MAX, " x ", tallest_grid, " x ", tallest_grid);
  }
  const Dim required = function.required_cluster;
  const Dim grid = config.grid;
  const bool splits_a_cluster =
      function.cluster_must_be_set && required.volume() != 0 &&
      (grid.x % required.x != 0 || grid.y % required.y != 0 || grid.z % required.z != 0);
  if (required.volume() != 0 &&
      (splits_a_cluster || (config.cluster.volume() > 1 && config.cluster != required))) {
    fail(Errc::bad_argument, "its kernel was compiled for a cluster of ", required.x, " x ", required.y,
         " x ", required.z, ", which its grid or cluster does not fit");
  }
}

/// Returns the configuration for the driver's node, which must be valid even for a launch with no threads.
LaunchConfig node_config(const Work& work, const LoadedFunction& function) {
  LaunchConfig config = config_of(work);
  if (has_no_threads(work) && function.required_cluster.volume() != 0)
    config.grid = function.required_cluster;
  return config;
}

int resident_blocks(const LaunchConfig& config, const LoadedFunction& function) {
  const DeviceScope scope{function.device};
  return function.blocks_per_multiprocessor(config.block, config.shared_bytes) *
         Device{function.device}.multiprocessors();
}

}  // namespace

const CUDA_KERNEL_NODE_PARAMS& KernelLaunch::describe(const LoadedFunction& function, const Work& work,
                                                      Trigger trigger) {
  const std::byte* arguments = work.fields + launch_fields_bytes;
  if (!function.same_layout || trigger == Trigger::at_end) {
    moved_.resize(function.bytes);
    write_arguments(function, work, moved_.data());
    if (trigger == Trigger::at_end) store(moved_.data(), load<std::size_t>(arguments) | trigger_at_end);
    arguments = moved_.data();
  }
  const LaunchConfig config = node_config(work, function);
  describe(function.handle, config, arguments, function.bytes);
  // The driver refuses the cooperative flag on a node whose arguments were passed as one buffer.
  return config.cooperative ? with_separate_arguments(function) : params_;
}

const CUDA_KERNEL_NODE_PARAMS& KernelLaunch::with_separate_arguments(const LoadedFunction& function) {
  pointers_.clear();
  for (const Parameter& parameter : function.layout)
    pointers_.push_back(static_cast<std::byte*>(extra_[1]) + parameter.offset);
  params_.kernelParams = pointers_.data();
  params_.extra = nullptr;
  return params_;
}

const CUDA_KERNEL_NODE_PARAMS& KernelLaunch::noop_kernel(const Work& kernel, int device) {
  // A node keeps its cluster size, even a size that was compiled into its kernel, so the grid must fit that
  // size.
  const auto given = load<LaunchFields>(kernel.fields).cluster;
  const Dim required = as<Function>(kernel.op->subject).on(device).required_cluster;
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
  const LoadedFunction& loaded = function.now_on(device);
  const LaunchConfig config = node_config(work, loaded);
  check_dimensions(config, loaded);
  if (config.shared_bytes > 0) function.allow_shared_bytes(device, config.shared_bytes);
  if (config.cluster.volume() > 1) function.allow_cluster(device, config.cluster);
  if (loaded.cluster_must_be_set && loaded.required_cluster.volume() == 0 && config.cluster.volume() == 1) {
    const auto* others = NativeAttributes::of(*work.op);
    if (others == nullptr || !others->values.contains(cudaLaunchAttributeClusterDimension))
      fail(Errc::bad_argument, "its kernel was compiled to run in clusters: give one in the LaunchConfig");
  }
  if (config.cooperative && std::cmp_greater(config.grid.volume(), resident_blocks(config, loaded))) {
    fail(Errc::bad_argument, "a cooperative grid must be resident all at once, but it has ",
         config.grid.volume(), " blocks and device ", device, " holds ", resident_blocks(config, loaded));
  }
  // The driver would silently clamp a priority that is out of range.
  if (config.priority > 0 || (config.priority < 0 && config.priority < most_urgent_priority(device))) {
    fail(Errc::bad_argument, "its priority is ", config.priority, ", and device ", device, " has ",
         most_urgent_priority(device), " to 0");
  }
}

CUcontext context_for(const Op& op, int device) {
  const auto* others = op.kind == NodeKind::kernel ? NativeAttributes::of(op) : nullptr;
  return others != nullptr && others->green_context != nullptr ? others->green_context : context_of(device);
}

bool crowds_device(const Work& work, int device) {
  const LaunchConfig config = config_of(work);
  const std::size_t twice = 2 * config.grid.volume();
  return std::cmp_greater(twice, Device{device}.multiprocessors()) &&
         std::cmp_greater(twice, resident_blocks(config, as<Function>(work.op->subject).on(device)));
}

}  // namespace cudag::detail
