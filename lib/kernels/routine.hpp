#pragma once

#include <algorithm>
#include <array>
#include <cudag/detail/kernel_op.hpp>

#include "support/internals.hpp"

namespace cudag::detail {

/// The code that a kernel node runs, which is the `subject` of its op.
class KernelRoutine : public Routine {
 public:
  KernelRoutine() { start = launch_fields_bytes; }

  [[nodiscard]] bool is_for_each() const noexcept { return hidden > 0; }

  void (*host)(const Work&) = nullptr;  ///< Runs the kernel on the host. Null if it cannot run there.
};

/// A `LaunchConfig`, packed. The arguments follow it.
struct LaunchFields {
  static constexpr std::uint8_t cooperative = 1;
  static constexpr std::uint8_t grid_follows_count = 2;
  /// The launch is empty. The grid holds one cluster, which must not run.
  static constexpr std::uint8_t no_threads = 4;
  static constexpr std::uint8_t programmatic = 8;

  Dim grid;
  Dim block;
  std::uint32_t shared_bytes = 0;
  std::array<std::uint8_t, 3> cluster{1, 1, 1};
  std::uint8_t flags = 0;
  std::int32_t priority = 0;
};
static_assert(sizeof(LaunchFields) == launch_fields_bytes);

inline bool has_no_threads(const Work& kernel) noexcept {
  return (load<std::uint8_t>(kernel.fields + offsetof(LaunchFields, flags)) & LaunchFields::no_threads) != 0;
}

/// The grid size of a `for_each` whose count only the device knows. This many blocks about fill a large GPU.
inline constexpr unsigned striding_blocks = 1024;

/// Checks `config`, and gives it to a new kernel's op. `config` is null for a `for_each`, whose grid follows
/// its count.
void write_launch(Op& op, const LaunchConfig* config);

/// The configuration that a kernel runs with.
// NOLINTNEXTLINE(bugprone-exception-escape): a Dim of three bytes cannot be refused.
inline LaunchConfig config_of(const Work& work) noexcept {
  const auto fields = load<LaunchFields>(work.fields);
  LaunchConfig config{fields.grid,
                      fields.block,
                      fields.shared_bytes,
                      {fields.cluster[0], fields.cluster[1], fields.cluster[2]},
                      (fields.flags & LaunchFields::cooperative) != 0,
                      fields.priority,
                      (fields.flags & LaunchFields::programmatic) != 0};
  if ((fields.flags & LaunchFields::grid_follows_count) != 0) {
    const auto count = load<std::size_t>(work.fields + launch_fields_bytes);
    std::size_t blocks = count / config.block.x + (count % config.block.x != 0 ? 1 : 0);
    // Once the device is busy, starting a block costs more than a second element for each thread.
    if (blocks > early_start_blocks) blocks = std::max<std::size_t>(early_start_blocks, (blocks + 1) / 2);
    if (count >= locator_bit) blocks = striding_blocks;
    config.grid.x = static_cast<unsigned>(std::clamp<std::size_t>(blocks, 1, INT32_MAX));
  }
  return config;
}

/// Whether `binding` holds the node's setting: a task's capture options, or a kernel's launch attributes.
inline bool is_setting(const Binding& binding) noexcept {
  return binding.form == Binding::Form::object && binding.argument == Binding::no_argument;
}

/// Whether `binding` computes the launch configuration from `Param`s: all `LaunchFields`, or only the grid.
inline bool is_config(const Binding& binding) noexcept {
  return binding.form == Binding::Form::value && binding.argument == Binding::no_argument;
}

/// The node's one setting, or null.
inline const Resource* setting_of(const Op& op) noexcept { return object_at(op, Binding::no_argument); }

}  // namespace cudag::detail
