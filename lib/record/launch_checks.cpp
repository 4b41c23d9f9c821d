#include "record/launch_checks.hpp"

#include <bit>
#include <cudag/device.hpp>

#include "batch/runtime_launch.hpp"
#include "driver/stream_watch.hpp"
#include "program/op_hash.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

/// The fields of a launch that the runtime is sure to accept, and that needs no others.
std::optional<LaunchFields> plain_fields(const cudaLaunchConfig_t& config, const LoadedFunction& function) {
  constexpr unsigned deepest_block = 64;
  constexpr unsigned largest_portable_cluster = 8;
  const Dim grid = config.gridDim;
  const Dim block = config.blockDim;
  const auto most = static_cast<unsigned>(function.max_threads);
  // Subtracting one makes a size of zero the largest.
  if (!is_valid_grid(config.gridDim) || block.x - 1 >= most || block.y - 1 >= most ||
      block.z - 1 >= deepest_block || block.volume() > most)
    return std::nullopt;
  if (config.dynamicSmemBytes > 0 &&
      std::cmp_greater(config.dynamicSmemBytes,
                       attribute_of(function.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)))
    return std::nullopt;
  if (function.cluster_must_be_set || function.required_cluster.volume() != 0) return std::nullopt;

  LaunchFields fields{grid, block, static_cast<std::uint32_t>(config.dynamicSmemBytes)};
  if (config.numAttrs > 0 &&
      (config.attrs == nullptr || Device{function.device}.compute_capability().major < 9))
    return std::nullopt;
  const cudaLaunchAttribute* cluster = nullptr;
  for (const cudaLaunchAttribute& attribute : std::span{config.attrs, config.numAttrs}) {
    if (attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization) continue;
    if (attribute.id != cudaLaunchAttributeClusterDimension || cluster != nullptr) return std::nullopt;
    cluster = &attribute;
  }
  if (cluster == nullptr) return fields;
  const auto [x, y, z] = cluster->val.clusterDim;
  if (std::max({x - 1, y - 1, z - 1}) >= largest_portable_cluster || x * y * z == 1 ||
      x * y * z > largest_portable_cluster || grid.x % x != 0 || grid.y % y != 0 || grid.z % z != 0)
    return std::nullopt;
  fields.cluster = {static_cast<std::uint8_t>(x), static_cast<std::uint8_t>(y), static_cast<std::uint8_t>(z)};
  return fields;
}

}  // namespace

LaunchChecks::Known& LaunchChecks::kernel_of(const RuntimeLaunch& launch) {
  auto& [recent_kernel, recent] = recent_[std::rotl(mixed(0, address(launch.kernel)), 4) % recent_.size()];
  if (recent == nullptr || recent_kernel != launch.kernel) recent = &kernels_[launch.kernel];
  recent_kernel = launch.kernel;
  Known& known = *recent;
  // Once in each round, since code may have been unloaded, and other code given its addresses.
  if (known.round != round_) {
    known.loaded = nullptr;
    known.round = round_;
    const DeviceScope scope{device_};
    if (CUfunction handle = function_of(launch)) {
      const ResourcePtr& function = functions_.of(handle, device_);
      if (function != known.function) known = {.round = round_};
      known.function = function;
      known.loaded = &as<Function>(known.function).on(device_);
    }
  }
  return known;
}

/// A kernel can be compiled for one block or for small clusters, and no attribute says so. So the driver is
/// shown each new block and cluster once, in a capture that is thrown away.
bool LaunchChecks::is_accepted(Known& kernel, LaunchFields fields, void** arguments) const {
  const auto [x, y, z] = fields.cluster;
  const bool in_clusters = x * y * z > 1;
  fields.grid = {x, y, z};
  if (!in_clusters) fields.shared_bytes = 0;
  for (const LaunchFields& known : kernel.accepted) {
    if (std::memcmp(&known, &fields, sizeof fields) == 0) return true;
  }

  const DeviceScope scope{device_};
  const SpareStream trial{device_};
  CUlaunchAttribute cluster{};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  cluster.value.clusterDim = {x, y, z};
  const Dim block = fields.block;
  const CUlaunchConfig config{
      x, y, z, block.x, block.y, block.z, fields.shared_bytes, trial, &cluster, in_clusters ? 1U : 0U};
  StreamWatch watch{device_};
  watch.start(trial);
  const CUresult result = cu::LaunchKernelEx.attempt(&config, kernel.loaded->handle, arguments, nullptr);
  if (watch.stop() != StreamWatch::Outcome::work_queued || result != CUDA_SUCCESS) return false;
  if (kernel.accepted.size() == threshold::most_accepted_configs) kernel.accepted.clear();
  kernel.accepted.push_back(fields);
  return true;
}

[[gnu::hot]] const LaunchChecks::Known* LaunchChecks::append(const RuntimeLaunch& launch,
                                                             std::vector<std::byte>& bytes) {
  Known& kernel = kernel_of(launch);
  if (kernel.loaded == nullptr) return nullptr;
  const LoadedFunction& function = *kernel.loaded;
  const cudaLaunchConfig_t& config = launch.config;
  const bool is_simple = config.numAttrs == 0 && config.dynamicSmemBytes == 0;
  const bool is_known =
      is_simple && kernel.simple_block == Dim{config.blockDim} && is_valid_grid(config.gridDim);
  const std::optional<LaunchFields> fields =
      is_known ? LaunchFields{config.gridDim, config.blockDim, 0} : plain_fields(config, function);
  if (!fields) return nullptr;
  const std::size_t start = bytes.size();
  bytes.resize(start + launch_fields_bytes + function.bytes);
  store(&bytes[start], *fields);
  if (!pack_arguments(launch, function.layout, bytes.data() + start + launch_fields_bytes) ||
      !(is_known || is_accepted(kernel, *fields, launch.arguments)))
    return nullptr;
  if (is_simple) kernel.simple_block = fields->block;
  return &kernel;
}

}  // namespace cudag::detail
