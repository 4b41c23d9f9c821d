#include "graph/kind.hpp"

#include "graph/symbols.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag {

std::string_view to_string(NodeKind kind) noexcept { return detail::info(kind).name; }

std::string_view to_string(EdgeKind kind) noexcept {
  constexpr std::array names{"full", "programmatic", "launch_completion", "programmatic_on_launch"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string detail::node_label(std::string_view name, const Op& op, std::uint32_t slot) {
  if (!name.empty()) return text("\"", name, "\"");
  std::string label =
      slot == none ? text("a new ", to_string(op.kind), " node") : text(to_string(op.kind), " node #", slot);
  if (op.kind == NodeKind::kernel && op.subject) {
    const std::string kernel = brief_signature(as<Routine>(op.subject).name());
    if (!kernel.empty()) label += text(" (", kernel, ")");
  }
  return label;
}

}  // namespace cudag
