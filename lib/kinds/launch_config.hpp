#pragma once

#include "graph/resolve.hpp"
#include "kernels/routine.hpp"
#include "support/fail.hpp"

namespace cudag::detail {

/// The flags of `LaunchFields` that are members of the configuration.
inline std::uint8_t flags_of(const LaunchConfig& config) noexcept {
  return (config.cooperative ? LaunchFields::cooperative : 0) |
         (config.programmatic ? LaunchFields::programmatic : 0);
}

[[gnu::always_inline]] inline LaunchFields packed(const LaunchConfig& config) {
  const Dim cluster = config.cluster;
  if (std::max({cluster.x, cluster.y, cluster.z}) > UINT8_MAX) {
    fail(Errc::bad_argument, "a cluster of ", cluster.volume(), " blocks is more than any device runs");
  }
  if (config.shared_bytes > INT32_MAX) {
    fail(Errc::bad_argument, config.shared_bytes, " bytes of shared memory are more than any device has");
  }
  const bool idle = (config.grid.x | config.grid.y | config.grid.z) == 0;
  return {idle ? cluster : config.grid,
          config.block,
          static_cast<std::uint32_t>(config.shared_bytes),
          {static_cast<std::uint8_t>(cluster.x), static_cast<std::uint8_t>(cluster.y),
           static_cast<std::uint8_t>(cluster.z)},
          static_cast<std::uint8_t>(flags_of(config) | (idle ? LaunchFields::no_threads : 0)),
          config.priority};
}

/// Returns the configuration as users see it. A launch with no threads reports a zero grid, although its
/// driver node has a minimal grid and is disabled.
inline LaunchConfig stated_config(const Work& kernel) {
  LaunchConfig config = config_of(kernel);
  if (has_no_threads(kernel)) config.grid = {0, 0, 0};
  return config;
}

inline bool has_variable_config(const Op& kernel) noexcept {
  return std::ranges::any_of(kernel.bindings, is_config);
}

/// Resolves the kernel's configuration, and the extents of a `for_each`, from the current values of their
/// `Param`s. Other symbolic arguments stay unresolved.
Work with_present_config(const Op& kernel, Bytes& scratch);

/// The fast path of `write_launch`, for launches that need no checks: a `for_each`, or a one-dimensional grid
/// and block without a cluster. Returns false for any other launch.
inline bool write_plain_launch(std::byte* fields, const LaunchConfig* config) {
  if (config == nullptr) {
    static constexpr LaunchFields by_count{
        .grid = {}, .block = for_each_block, .flags = LaunchFields::grid_follows_count};
    store(fields, by_count);
    return true;
  }
  const auto is_line = [](Dim size) { return size.x != 0 && size.y == 1 && size.z == 1; };
  if (!is_line(config->grid) || !is_line(config->block) || config->cluster != Dim{} ||
      config->shared_bytes > INT32_MAX)
    return false;
  // Write the fields in place: copying the result of `packed` after its narrow stores would stall store
  // forwarding.
  static constexpr LaunchFields one_thread{};
  std::memcpy(fields, &one_thread, sizeof one_thread);
  store(fields + offsetof(LaunchFields, grid), config->grid.x);
  store(fields + offsetof(LaunchFields, block), config->block.x);
  store(fields + offsetof(LaunchFields, shared_bytes), static_cast<std::uint32_t>(config->shared_bytes));
  store(fields + offsetof(LaunchFields, flags), flags_of(*config));
  store(fields + offsetof(LaunchFields, priority), std::int32_t{config->priority});
  return true;
}

}  // namespace cudag::detail
