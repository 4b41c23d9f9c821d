#pragma once

#include <cudag/detail/op.hpp>
#include <string>
#include <string_view>

namespace cudag::detail {

/// What it takes to enable or disable a node in an exec.
enum class Toggle : unsigned char {
  patch,    ///< One driver call. Only such nodes can be removed without a rebuild.
  nothing,  ///< The driver has no work of this node's own to skip.
  rebuild,
  never,  ///< It stays enabled.
};

/// The facts about a node kind that hold in every layer.
struct KindInfo {
  std::string_view name;
  Toggle toggle;
  int operands = 0;             ///< How many `Region`s its fields begin with.
  bool allowed_in_body = true;  ///< Of a loop or a branch.
  bool conditional = false;
};

inline const KindInfo& info(NodeKind kind) noexcept {
  using enum Toggle;
  static constexpr KindInfo kinds[] = {
      {.name = "empty", .toggle = nothing},
      {.name = "kernel", .toggle = patch},
      {.name = "copy", .toggle = patch, .operands = 2},
      {.name = "fill", .toggle = patch, .operands = 1},
      {.name = "host", .toggle = rebuild, .allowed_in_body = false},
      {.name = "record", .toggle = rebuild, .allowed_in_body = false},
      {.name = "wait", .toggle = rebuild, .allowed_in_body = false},
      {.name = "child", .toggle = nothing},
      {.name = "alloc", .toggle = never},
      {.name = "free", .toggle = never},
      {.name = "if", .toggle = rebuild, .conditional = true},
      {.name = "while", .toggle = rebuild, .conditional = true},
      {.name = "switch", .toggle = rebuild, .conditional = true},
      {.name = "task", .toggle = nothing},
      {.name = "write_value", .toggle = rebuild, .operands = 1, .allowed_in_body = false},
      {.name = "wait_value", .toggle = rebuild, .operands = 1, .allowed_in_body = false},
      {.name = "prefetch", .toggle = nothing, .operands = 1, .allowed_in_body = false},
  };
  static_assert(std::size(kinds) == static_cast<std::size_t>(NodeKind::prefetch) + 1);
  return kinds[static_cast<std::size_t>(kind)];
}

/// A name in quotes, or for a node without one, its kind, number and kernel.
std::string node_label(std::string_view name, const Op& op, std::uint32_t slot);

}  // namespace cudag::detail
