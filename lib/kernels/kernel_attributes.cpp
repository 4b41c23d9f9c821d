// What a device says about a kernel: its attributes, and the occupancy that follows from them.

#include <algorithm>
#include <cudag/kernel_attributes.hpp>
#include <cudag/location.hpp>
#include <cudag/occupancy.hpp>
#include <numeric>

#include "driver/context.hpp"
#include "kernels/function.hpp"
#include "support/fail.hpp"
#include "support/internals.hpp"
#include "support/wording.hpp"

namespace cudag {
namespace {

static_assert(static_cast<int>(KernelAttribute::cluster_scheduling_policy) ==
              CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE);

const detail::Function& function_of(const Kernel& kernel) noexcept {
  return detail::as<detail::Function>(Internals::routine(kernel));
}

std::string label(const Kernel& kernel) {
  const std::string name = detail::brief_signature(kernel.name());
  return name.empty() ? "the kernel" : text("\"", name, "\"");
}

const detail::LoadedFunction& loaded(const Kernel& kernel, Device device) {
  return blaming([&] { return label(kernel); },
                 [&]() -> const detail::LoadedFunction& { return function_of(kernel).on(device.ordinal()); });
}

/// The name of an attribute that can be set, or null.
const char* settable_name(KernelAttribute which) noexcept {
  if (which == KernelAttribute::max_dynamic_shared_bytes) return "max_dynamic_shared_bytes";
  if (which == KernelAttribute::shared_carveout) return "shared_carveout";
  if (which == KernelAttribute::non_portable_cluster) return "non_portable_cluster";
  if (which == KernelAttribute::cluster_scheduling_policy) return "cluster_scheduling_policy";
  return nullptr;
}

std::size_t ceil_div(std::size_t n, std::size_t unit) noexcept { return n / unit + (n % unit != 0 ? 1 : 0); }

/// Prepares the kernel for an occupancy query by raising its shared memory limit as a launch would. Without
/// that, the driver answers that no block fits.
const detail::LoadedFunction& allowed(const Kernel& kernel, Device device, Dim block,
                                      std::size_t shared_bytes) {
  const detail::LoadedFunction& function = loaded(kernel, device);
  blaming([&] { return label(kernel); },
          [&] {
            function.threads_of(block);
            function_of(kernel).allow_shared_bytes(function.device, shared_bytes);
          });
  return function;
}

/// Calls one of the driver's two cluster occupancy functions. An empty `cluster` is not passed to the driver.
template <class Ask>
int about_clusters(Ask& ask, const Kernel& kernel, Device device, const LaunchConfig& config, Dim cluster) {
  CUfunction handle = allowed(kernel, device, config.block, config.shared_bytes).handle;
  blaming([&] { return label(kernel); },
          [&] { function_of(kernel).allow_cluster(device.ordinal(), cluster); });
  CUlaunchAttribute size{};
  size.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  size.value.clusterDim = {cluster.x, cluster.y, cluster.z};
  const auto [x, y, z] = config.grid;
  const auto threads = static_cast<unsigned>(config.block.volume());
  const auto shared = static_cast<unsigned>(config.shared_bytes);
  const CUlaunchConfig launch{x, y,      z,       threads, 1,
                              1, shared, nullptr, &size,   cluster.volume() == 0 ? 0U : 1U};
  const DeviceScope scope{device.ordinal()};
  int answer = 0;
  if (const CUresult result = ask.attempt(&answer, handle, &launch); result != CUDA_SUCCESS) {
    throw Error{Errc::bad_argument,
                text(label(kernel), " cannot run with this grid and cluster: ", detail::describe(result)),
                result};
  }
  return answer;
}

}  // namespace

KernelAttributes Kernel::attributes(Device device) const { return {*this, device}; }

Occupancy Kernel::occupancy(Device device) const { return {*this, device}; }

LaunchConfig Kernel::config_for(detail::Count n, Device device) const {
  return occupancy(device).config_for(n);
}

KernelAttributes::KernelAttributes(const Kernel& kernel, Device device)
    : kernel_{kernel}, device_{device}, facts_{&loaded(kernel, device).attributes} {}

int KernelAttributes::read(Which which) const {
  const auto index = static_cast<std::size_t>(which);
  if (index >= detail::KernelFacts::size) fail(Errc::bad_argument, "there is no kernel attribute ", index);
  const DeviceScope scope{device_.ordinal()};
  CUfunction handle = loaded(kernel_, device_).handle;
  const int value = detail::attribute_of(handle, static_cast<CUfunction_attribute>(which));
  // Cache only the fixed attributes. A program can set the others with `cudaFuncSetAttribute`, at any time.
  return which < Which::max_dynamic_shared_bytes ? facts_->remember(index, value) : value;
}

void KernelAttributes::set(KernelAttribute which, int value) const {
  const char* name = settable_name(which);
  if (name == nullptr) {
    fail(Errc::bad_argument, "attribute ", static_cast<int>(which), " of ", label(kernel_),
         " was fixed by its compiler and cannot be set",
         which >= Which::cluster_must_be_set ? ": give a cluster in the LaunchConfig" : "");
  }
  const DeviceScope scope{device_.ordinal()};
  const CUresult result =
      function_of(kernel_).set(device_.ordinal(), static_cast<CUfunction_attribute>(which), value);
  if (result == CUDA_SUCCESS) return;
  throw Error{result == CUDA_ERROR_INVALID_VALUE ? Errc::bad_argument : Errc::driver,
              text(name, " of ", label(kernel_), " cannot be ", value, " on device ", device_.ordinal(), ": ",
                   detail::describe(result)),
              result};
}

std::optional<Dim> KernelAttributes::required_cluster() const {
  const Dim size{get(Which::required_cluster_width), get(Which::required_cluster_height),
                 get(Which::required_cluster_depth)};
  return size.volume() == 0 ? std::nullopt : std::optional{size};
}

int Occupancy::blocks_per_multiprocessor(Dim block, std::size_t shared_bytes) const {
  const DeviceScope scope{device_.ordinal()};
  return allowed(kernel_, device_, block, shared_bytes).blocks_per_multiprocessor(block, shared_bytes);
}

int Occupancy::resident_blocks(Dim block, std::size_t shared_bytes) const {
  return blocks_per_multiprocessor(block, shared_bytes) * device_.multiprocessors();
}

LaunchConfig Occupancy::full_config(std::size_t shared_bytes) const {
  const DeviceScope scope{device_.ordinal()};
  CUfunction handle = allowed(kernel_, device_, {}, shared_bytes).handle;
  int grid = 0;
  int block = 0;
  cu::OccupancyMaxPotentialBlockSize(&grid, &block, handle, nullptr, shared_bytes, 0);
  if (block == 0) fail(Errc::bad_argument, "no block of ", label(kernel_), " fits ", to_string(device_));
  return {.grid = grid, .block = block, .shared_bytes = shared_bytes};
}

LaunchConfig Occupancy::config_for(detail::Count n, std::size_t shared_bytes) const {
  LaunchConfig config = full_config(shared_bytes);
  const Dim cluster = kernel_.attributes(device_).required_cluster().value_or(Dim{});
  if (cluster.volume() != cluster.x) {
    fail(Errc::bad_argument, label(kernel_), " was compiled for a cluster of more than one dimension");
  }
  const std::size_t elements = std::max<std::size_t>(n.value, 1);
  const auto warp = static_cast<std::size_t>(device_.attribute(cudaDevAttrWarpSize));
  const std::size_t warps = ceil_div(elements, warp * static_cast<std::size_t>(device_.multiprocessors()));
  config.block = std::min<std::size_t>(config.block.x, warps * warp);
  const std::size_t clusters = ceil_div(elements, std::size_t{config.block.x} * cluster.x);
  if (clusters > INT32_MAX / cluster.x) {
    fail(Errc::bad_argument, "no grid has a thread for each of ", n.value,
         " elements: use full_config, and loop in the kernel");
  }
  config.grid = clusters * cluster.x;
  return config;
}

std::size_t Occupancy::available_shared_bytes(Dim block, int blocks) const {
  const int most = blocks_per_multiprocessor(block);
  if (blocks < 1 || blocks > most) {
    fail(Errc::bad_argument, "a multiprocessor holds 1 to ", most, " such blocks of ", label(kernel_),
         ", not ", blocks);
  }
  // The driver's own answer leaves out the shared memory that it reserves for each block, and is too large.
  std::size_t fits = 0;
  std::size_t too_much = loaded(kernel_, device_).most_shared_bytes() + 1;
  while (too_much - fits > 1) {
    const std::size_t bytes = std::midpoint(fits, too_much);
    (blocks_per_multiprocessor(block, bytes) >= blocks ? fits : too_much) = bytes;
  }
  return fits;
}

int Occupancy::max_cluster_size(const LaunchConfig& config) const {
  return about_clusters(cu::OccupancyMaxPotentialClusterSize, kernel_, device_, config, Dim{0});
}

int Occupancy::resident_clusters(const LaunchConfig& config) const {
  const Dim cluster = config.cluster.volume() > 1
                          ? config.cluster
                          : kernel_.attributes(device_).required_cluster().value_or(Dim{});
  return about_clusters(cu::OccupancyMaxActiveClusters, kernel_, device_, config, cluster);
}

}  // namespace cudag
