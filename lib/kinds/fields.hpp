#pragma once

#include <algorithm>
#include <array>
#include <cudag/capture.hpp>
#include <cudag/detail/kernel_op.hpp>
#include <cudag/memory_nodes.hpp>

// What each kind keeps in `Op::fields`, and how to read it.

namespace cudag::detail {

/// The subject of a kernel node.
class KernelRoutine : public Routine {
 public:
  KernelRoutine() { start = launch_fields_bytes; }

  [[nodiscard]] bool is_for_each() const noexcept { return hidden > 0; }

  void (*host)(const Work&) = nullptr;  ///< Null where it has no host form.
};

/// A `LaunchConfig`, packed. The arguments follow it.
struct LaunchFields {
  static constexpr std::uint8_t cooperative = 1;
  static constexpr std::uint8_t grid_follows_count = 2;

  Dim grid;
  Dim block;
  std::uint32_t shared_bytes = 0;
  std::array<std::uint8_t, 3> cluster{1, 1, 1};
  std::uint8_t flags = 0;
  std::int32_t priority = 0;
};
static_assert(sizeof(LaunchFields) == launch_fields_bytes);

/// The configuration that a kernel runs with.
// NOLINTNEXTLINE(bugprone-exception-escape): a Dim of three bytes cannot be refused.
inline LaunchConfig config_of(const Work& work) noexcept {
  const auto fields = load<LaunchFields>(work.fields);
  LaunchConfig config{fields.grid,
                      fields.block,
                      fields.shared_bytes,
                      {fields.cluster[0], fields.cluster[1], fields.cluster[2]},
                      (fields.flags & LaunchFields::cooperative) != 0,
                      fields.priority};
  if ((fields.flags & LaunchFields::grid_follows_count) != 0) {
    const auto count = load<std::size_t>(work.fields + launch_fields_bytes);
    std::size_t blocks = count / config.block.x + (count % config.block.x != 0 ? 1 : 0);
    // Once the device is busy, starting a block costs more than a second element for each thread.
    if (blocks > early_start_blocks) blocks = std::max<std::size_t>(early_start_blocks, (blocks + 1) / 2);
    config.grid.x = static_cast<unsigned>(std::clamp<std::size_t>(blocks, 1, INT32_MAX));
  }
  return config;
}

inline Region target_of(const Work& work) noexcept { return load<Region>(work.fields); }
inline Region source_of(const Work& work) noexcept {
  return load<Region>(work.fields + source_site.position);
}

inline bool is_pitched(const Region& region) noexcept {
  return region.pitch.depth != 0 || region.pitch.row != 0;
}

/// The rows of a region. A plain one is cut into the rows of `like`, or is a single row.
Pitch rows_of(const Region& region, const Region& like = {}) noexcept;

inline std::size_t volume(const Pitch& rows) noexcept { return rows.width * rows.height * rows.depth; }

/// From a region's first byte to just past its last.
std::size_t extent(const Pitch& rows) noexcept;

/// The value of a fill or a memory operation. A `wait_value` node keeps a `WaitUntil` after it.
inline std::span<const std::byte> value_of(const Work& work) noexcept {
  const std::size_t after = work.op->kind == NodeKind::wait_value ? sizeof(WaitUntil) : 0;
  return {work.fields + source_site.position, work.op->fields.size() - source_site.position - after};
}

inline WaitUntil until_of(const Work& work) noexcept {
  return load<WaitUntil>(work.fields + work.op->fields.size() - sizeof(WaitUntil));
}

inline Location destination_of(const Work& work) noexcept {
  return load<Location>(work.fields + sizeof(Region));
}

inline std::size_t allocation_bytes(const Op& op) noexcept { return load<std::size_t>(op.fields.data()); }

/// A setting that is an object and no argument: a task's options, or a captured kernel's attributes.
inline bool is_setting(const Binding& binding) noexcept {
  return binding.form == Binding::Form::object && binding.argument == Binding::no_argument;
}

/// The node's one setting, or null.
inline const Resource* setting_of(const Op& op) noexcept {
  for (const Binding& binding : op.bindings) {
    if (is_setting(binding)) return binding.source.get();
  }
  return nullptr;
}

inline const CaptureOptions& options_of(const Op& task) noexcept {
  return static_cast<const Object<CaptureOptions>*>(setting_of(task))->value;
}

/// False for a copy or fill of nothing, which the driver has no node for.
inline bool has_work(const Work& work) noexcept {
  const NodeKind kind = work.op->kind;
  return (kind != NodeKind::copy && kind != NodeKind::fill) || volume(rows_of(target_of(work))) > 0;
}

/// Throws `Errc::bad_argument` if the fields contradict each other.
void check_fields(const Work& work);

}  // namespace cudag::detail
