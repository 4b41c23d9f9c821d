#pragma once

#include <cudag/detail/memory.hpp>

#include "graph/views.hpp"
#include "order/numbered_graph.hpp"

namespace cudag::detail {

/// A run of bytes that a node, or a node inside it, touches.
struct Use {
  /// An allocation or a condition. If null, `begin` and `end` are addresses.
  const Resource* symbol = nullptr;
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  const Memory* memory = nullptr;  ///< The buffer, where one is known.
  const Graph* graph = nullptr;    ///< With `slot`, the node that does the touching.
  std::uint32_t slot = none;
  /// The position of that node, or of the node that contains it, in the graph being analysed.
  std::uint32_t position = none;
  Access access = Access::read;

  [[nodiscard]] NodeKind kind() const noexcept { return (*graph)[slot].op.kind; }
};

/// Whether two nodes that touch one byte in these ways must be ordered.
constexpr bool conflict(Access first, Access second) noexcept {
  return first != second || first == Access::write;
}

enum class Purpose : unsigned char {
  hazards,   ///< Leaves out disabled nodes, and `wait_value` nodes, which are meant to race.
  ordering,  ///< Includes those nodes, since a disabled node may be enabled later.
};

/// Adds the uses of the node in `slot` and of all nodes inside it. An allocation or a free writes
/// its whole buffer. A buffer that alternates with a loop that is not among `passes` counts as both.
void append_uses(const Graph& graph, std::uint32_t slot, std::uint32_t position, Purpose purpose,
                 std::vector<Use>& uses, std::span<const Parity> passes = {});

/// Whether the op, as it is now, may touch memory that it has not declared and that cudag does not see.
bool has_unknown_accesses(const Op& op);

/// Whether the node, or one inside it, can touch memory that cudag does not see, once it is enabled and
/// whatever its `Param`s are set to.
bool may_hide_accesses(const NodeRecord& record);

/// Whether the node, or one inside it, may wait for an unordered node or be waited for by one. Those are the
/// nodes that `may_hide_accesses`, and those with a `concurrent` access.
bool may_meet_others(const NodeRecord& record);

/// Identifies the nodes of one capture or native graph, which all hold this resource. Two such nodes never
/// count as a hazard, since the captured code may fork over parts of a buffer that cudag knows only
/// as a whole.
struct CaptureOwner : Resource {};

/// The `CaptureOwner` of `op`, or null for a node that was not captured.
const CaptureOwner* capture_of(const Op& op) noexcept;

/// Whether a `for_each` whose count is read from memory may write that memory.
bool may_overwrite_count(const Op& kernel);

/// Throws `Errc::bad_argument`, naming a hazard, if `graph` has one.
void refuse_hazards(const Graph& graph);

/// The node's label, and then those of the nodes around it, as far out as `top`.
std::string label_within(const Graph& top, const Graph& graph, std::uint32_t slot);

/// A handle to the node in `slot`.
Node node_at(const Graph& graph, std::uint32_t slot);

}  // namespace cudag::detail
