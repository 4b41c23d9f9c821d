#pragma once

#include "lower/layout.hpp"

// The passes that make a layout safe and fast on a device, in the order in which they run. They call no
// driver.

namespace cudag::detail {

/// When a fill or a copy is better as a kernel than as the driver's node.
enum class KernelGain : unsigned char {
  never,
  with_early_starts,  ///< The driver's node is a kernel too, but has no programmatic edges.
  with_room_to_run,   ///< The driver's node takes a copy engine, and so runs beside a kernel that fills the
                      ///< device.
  always,
};

/// How a node can take part in a programmatic dependent launch.
enum class EarlyStart : unsigned char {
  never,
  as_predecessor,  ///< It is a kernel that may touch memory at once.
  /// It is a `for_each`, which may be large. So it follows only kernels whose trigger cudag controls.
  after_own_kernels,
  after_any_kernel,
};

/// What the passes ask about an exec node and the device that will run it.
class LoweringFacts : boost::noncopyable {
 public:
  virtual ~LoweringFacts() = default;

  /// Of a fill or a copy.
  [[nodiscard]] virtual KernelGain gain_as_kernel(ExecNodeIndex node) = 0;
  [[nodiscard]] virtual bool transfer_kernels_can_wait() = 0;

  // The others are asked of kernel nodes.
  [[nodiscard]] virtual EarlyStart early_start(ExecNodeIndex node) = 0;
  /// Whether the kernel is a `for_each`, which cudag can keep from triggering early.
  [[nodiscard]] virtual bool has_own_trigger(ExecNodeIndex node) = 0;
  /// Whether the kernel has a block for each multiprocessor.
  [[nodiscard]] virtual bool may_fill_device(ExecNodeIndex node) = 0;
  /// Whether its blocks, waiting on the device, would leave little room for its predecessor's.
  [[nodiscard]] virtual bool crowds_device(ExecNodeIndex node) = 0;
  [[nodiscard]] virtual bool may_read_constants(ExecNodeIndex node) = 0;
  [[nodiscard]] virtual bool may_write_constants(ExecNodeIndex node) = 0;
};

/// Whether `item` runs an exec node of this kind.
inline bool runs(const Layout::Item& item, NodeKind kind, const Program& program) noexcept {
  return item.role == Layout::Role::exec_node && program.nodes[item.subject].op.kind == kind;
}

/// Adds the edges that keep any two conditional nodes from running at once, which can fault a device.
void order_conditionals(const Program& program, Layout& layout);

/// Gives the form `transfer_kernel` to the fills and copies that gain by it.
void choose_transfer_kernels(const Program& program, Layout& layout, LoweringFacts& facts);

/// Marks the last item if it is a transfer kernel that all others come before.
void choose_signal(Layout& layout);

/// Makes an edge programmatic if it is the only way out of one kernel and the only way into another, which
/// waits for its predecessor.
void start_kernels_early(const Program& program, Layout& layout, LoweringFacts& facts);

}  // namespace cudag::detail
