#pragma once

#include <cudag/detail/op.hpp>
#include <unordered_map>
#include <vector>

#include "driver/driver.hpp"

namespace cudag::detail {

/// Maps each `CUfunction` to one kernel resource, so that the ops of equal launches have equal subjects.
class CapturedFunctions {
 public:
  /// `device` is current.
  const ResourcePtr& of(CUfunction handle, int device);

  /// Makes `of` check each function again. Since the last check, a module may have been unloaded and its
  /// handles reused, or a kernel's required cluster size may have changed. Also releases each `Module` whose
  /// kernels are no longer in any node.
  void look_again() noexcept;

 private:
  std::unordered_map<CUfunction, std::pair<ResourcePtr, std::uint64_t>> functions_;
  std::vector<CUfunction> of_modules_;
  std::uint64_t round_ = 0;
};

}  // namespace cudag::detail
