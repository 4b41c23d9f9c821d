#pragma once

#include "backends/cuda/lower.hpp"

namespace cudag::detail {

/// The driver's calls for kernels that get new values of `Param`s update after update, written out side by
/// side. An exec node and its node take four times the room, and would push the driver's data out of the
/// cache.
class PreparedCalls {
 public:
  /// Whether the calls for `exec_nodes` are ready. They are made when the same exec nodes come twice in a
  /// row.
  [[nodiscard]] bool prepare(std::span<const ExecNodeIndex> exec_nodes, const Program& program,
                             const Lowered& lowered);

  /// Makes the calls with `Param`s as they are now. Stops at one that the driver refuses, and says how many
  /// it took.
  [[nodiscard]] std::size_t send(CUgraphExec exec, KernelLaunch& launch);

  [[nodiscard]] std::size_t size() const noexcept { return calls_.size(); }

  /// The exec nodes that have no call here.
  [[nodiscard]] std::span<const ExecNodeIndex> others() const noexcept { return others_; }

  /// The exec node or its node is about to change.
  void forget(ExecNodeIndex exec_node) noexcept {
    if (ready_ && has_call_[exec_node]) ready_ = false;
  }
  void forget_all() noexcept { ready_ = false; }

 private:
  struct Call {
    CUgraphNode node;
    CUfunction function;
    Dim grid;
    Dim block;
    std::uint32_t shared_bytes;
    std::uint16_t argument_bytes;
    std::uint16_t padded_bytes;
    std::uint16_t places;
  };

  /// Where a call's arguments take a value. The exec node owns the `Param`.
  struct Place {
    const ParamState* param;
    std::size_t offset;
  };

  void add(const Op& op, const NativeNode& node);

  std::vector<ExecNodeIndex> exec_nodes_;
  bool ready_ = false;
  std::vector<Call> calls_;
  std::vector<Place> places_;         // Those of each call in turn.
  std::vector<std::byte> arguments_;  // The same.
  std::vector<ExecNodeIndex> others_;
  std::vector<bool> has_call_;  // By exec node.
};

}  // namespace cudag::detail
