#pragma once

#include "program/program.hpp"

namespace cudag::detail {

/// The allocations behind an exec's copies and fills. An exec node may pass an address again after its memory
/// was freed and allocated anew, and the driver's node for the old pinned memory would then fault the device.
class OperandIdentities {
 public:
  /// For an exec whose exec nodes are new, or have moved.
  void list(std::span<const Program* const> programs);

  /// Follows an update. Returns true if some address is as before, and its memory is not.
  [[nodiscard]] bool any_replaced(std::span<const Program* const> programs);

  /// Whether no device knew some of the memory then. An exec touches that only when it runs.
  [[nodiscard]] bool any_pageable() const noexcept { return pageable_; }

 private:
  struct Operand {
    std::size_t program;
    ExecNodeIndex exec_node;
    std::uint32_t position;
    const std::byte* data = nullptr;
    std::size_t allocation = 0;
  };

  std::vector<Operand> operands_;
  std::vector<Operand> earlier_;  // By address. An exec that was edited still has their nodes.
  bool pageable_ = false;
};

}  // namespace cudag::detail
