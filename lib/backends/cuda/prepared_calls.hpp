#pragma once

#include "backends/cuda/lower.hpp"

namespace cudag::detail {

/// The driver's calls for kernels that get new values of `Param`s update after update, written out side by
/// side. A step and its node take four times the room, and would push the driver's data out of the cache.
class PreparedCalls {
 public:
  /// Whether the calls for `steps` are ready. They are made when the same steps come twice in a row.
  [[nodiscard]] bool prepare(std::span<const StepIndex> steps, const Program& program,
                             const Lowered& lowered);

  /// Makes the calls with `Param`s as they are now. Stops at one that the driver refuses, and says how many
  /// it took.
  [[nodiscard]] std::size_t send(CUgraphExec exec, KernelLaunch& launch);

  [[nodiscard]] std::size_t size() const noexcept { return calls_.size(); }

  /// The steps that have no call here.
  [[nodiscard]] std::span<const StepIndex> others() const noexcept { return others_; }

  /// The step or its node is about to change.
  void forget(StepIndex step) noexcept {
    if (ready_ && has_call_[step]) ready_ = false;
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

  /// Where a call's arguments take a value. The step owns the `Param`.
  struct Place {
    const ParamState* param;
    std::size_t offset;
  };

  void add(const Op& op, const NativeNode& node);

  std::vector<StepIndex> steps_;
  bool ready_ = false;
  std::vector<Call> calls_;
  std::vector<Place> places_;         // Those of each call in turn.
  std::vector<std::byte> arguments_;  // The same.
  std::vector<StepIndex> others_;
  std::vector<bool> has_call_;  // By step.
};

}  // namespace cudag::detail
