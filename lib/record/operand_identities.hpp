#pragma once

#include "program/program.hpp"

namespace cudag::detail {

/// Records the allocations behind an exec's copies and fills. A step may pass an address again after its
/// memory was freed and allocated anew, and the driver's node for the old pinned memory would then fault the
/// device.
class OperandIdentities {
 public:
  /// Lists the operands again, after the exec's nodes were made or moved.
  void list(std::span<const Program* const> programs);

  /// Must be called after each update. Returns true if some address is as before, and its memory is not.
  [[nodiscard]] bool any_replaced(std::span<const Program* const> programs);

  /// Whether `any_replaced` found pageable memory, which an exec touches only when it runs.
  [[nodiscard]] bool any_pageable() const noexcept { return pageable_; }

 private:
  struct Operand {
    std::size_t program;
    ExecNodeIndex index;
    std::uint32_t position;
    const std::byte* data = nullptr;
    std::size_t allocation = 0;
  };

  std::vector<Operand> operands_;
  std::vector<Operand> earlier_;  // By address. An exec that was edited still has their nodes.
  bool pageable_ = false;
};

}  // namespace cudag::detail
