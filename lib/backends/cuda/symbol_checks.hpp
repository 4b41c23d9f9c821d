#pragma once

#include "program/program.hpp"

namespace cudag::detail {

/// Refuses the uses of graph buffers and conditions that can be judged only once they have their values.
class SymbolChecks {
 public:
  /// `program` has been lowered for an exec on `device`.
  SymbolChecks(const Program& program, int device);

  /// False for most programs, in which nothing could be refused.
  [[nodiscard]] bool needed() const noexcept { return needed_; }

  /// Throws if the node at `index` must not run `work`.
  void check(ExecNodeIndex index, const Work& work) const;

  /// Throws if `op`, the allocation at `index`, comes from captured code and is never freed, and the user has
  /// not asked for its buffer. Code that kept the captured address would then use the wrong memory.
  void check_taken_up(ExecNodeIndex index, const Op& op) const;

 private:
  /// The address range that an allocation had during capture, if the allocation now has another.
  struct Moved {
    std::uintptr_t begin;
    std::uintptr_t end;
    std::uint32_t slot;
  };

  void check_addresses(const Work& work) const;
  void check_devices(ExecNodeIndex index, const Op& op) const;

  const Program& program_;
  int device_;
  std::vector<Moved> moved_;  // In the order of `begin`.
  std::size_t largest_ = 0;
  bool several_devices_ = false;
  bool needed_ = false;
};

}  // namespace cudag::detail
