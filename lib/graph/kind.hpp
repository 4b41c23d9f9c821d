#pragma once

#include <array>
#include <cudag/detail/op.hpp>
#include <string>
#include <string_view>

namespace cudag::detail {

/// What it takes to enable or disable a node in an exec.
enum class Toggle : unsigned char {
  patch,    ///< One driver call suffices. Only such nodes can be removed without a rebuild.
  nothing,  ///< The driver has no work of this node's own to skip.
  rebuild,
  never,  ///< The node cannot be disabled.
};

/// What a node does with its first operand.
enum class Touch : unsigned char { written, awaited, untouched };

class FieldComparison;

/// Describes a node kind to the layers below the back ends. Each kind defines one in its file in `kinds/`.
/// The functions are references, so that leaving one out does not compile.
struct KindInfo {
  std::string_view name;
  Toggle toggle;
  int operands = 0;  ///< How many `Region`s its fields begin with.
  Touch target = Touch::written;
  bool allowed_in_body = true;  ///< Whether the body of a conditional node may contain this kind.
  bool conditional = false;

  /// Throws `Errc::bad_argument` if the fields contradict each other.
  void (&check)(const Work&);
  /// Returns why no per-node update can turn the first node into the second, or null if one may.
  const char* (&obstacle)(const Work&, const Work&);
  /// Names the fields that differ.
  void (&compare)(FieldComparison&);
  /// Whether the node may touch memory that no binding or operand names.
  bool (&hides_accesses)(const Op&);
  /// Returns the text that describes the node in a picture.
  std::string (&caption)(const Work&);
};

extern const KindInfo empty_kind, kernel_kind, copy_kind, fill_kind, host_kind, record_kind, wait_kind,
    child_kind, alloc_kind, free_kind, if_kind, while_kind, switch_kind, task_kind, write_value_kind,
    wait_value_kind, prefetch_kind, repeat_kind;

constexpr const KindInfo* definition_of(NodeKind kind) noexcept {
  // clang-format off
  switch (kind) {
    case NodeKind::empty: return &empty_kind;
    case NodeKind::kernel: return &kernel_kind;
    case NodeKind::copy: return &copy_kind;
    case NodeKind::fill: return &fill_kind;
    case NodeKind::host: return &host_kind;
    case NodeKind::record: return &record_kind;
    case NodeKind::wait: return &wait_kind;
    case NodeKind::child: return &child_kind;
    case NodeKind::alloc: return &alloc_kind;
    case NodeKind::free: return &free_kind;
    case NodeKind::if_then: return &if_kind;
    case NodeKind::while_loop: return &while_kind;
    case NodeKind::switch_on: return &switch_kind;
    case NodeKind::task: return &task_kind;
    case NodeKind::write_value: return &write_value_kind;
    case NodeKind::wait_value: return &wait_value_kind;
    case NodeKind::prefetch: return &prefetch_kind;
    case NodeKind::repeat: return &repeat_kind;
  }
  // clang-format on
  return nullptr;
}

inline const KindInfo& info(NodeKind kind) noexcept {
  // In a shared library, the compiler would not make a table of the switch.
  static constexpr auto table = [] {
    std::array<const KindInfo*, UINT8_MAX + 1> kinds{};
    for (std::size_t i = 0; i < kinds.size(); ++i) kinds[i] = definition_of(static_cast<NodeKind>(i));
    return kinds;
  }();
  return *table[static_cast<std::size_t>(kind)];
}

// Defaults for the functions of `KindInfo`.
inline void always_valid(const Work& /*work*/) noexcept {}
inline const char* no_obstacle(const Work& /*was*/, const Work& /*now*/) noexcept { return nullptr; }
inline void no_fields(FieldComparison& /*fields*/) noexcept {}
inline bool hides_nothing(const Op& /*op*/) noexcept { return false; }
inline std::string plain_caption(const Work& work) { return std::string{info(work.op->kind).name}; }

/// A kind that does no work of its own.
constexpr KindInfo workless_kind(std::string_view name) {
  return {.name = name,
          .toggle = Toggle::nothing,
          .check = always_valid,
          .obstacle = no_obstacle,
          .compare = no_fields,
          .hides_accesses = hides_nothing,
          .caption = plain_caption};
}

inline void check_fields(const Work& work) { info(work.op->kind).check(work); }

/// A name in quotes, or for a node without one, its kind, number and kernel.
std::string node_label(std::string_view name, const Op& op, std::uint32_t slot);

}  // namespace cudag::detail
