#pragma once

#include <cudag/detail/op.hpp>
#include <unordered_map>
#include <vector>

#include "driver/driver.hpp"

namespace cudag::detail {

/// One subject for each of the driver's functions, so that equal launches have equal subjects.
class CapturedFunctions {
 public:
  /// `device` is current.
  const ResourcePtr& of(CUfunction handle, int device);

  /// Modules may have been unloaded since the last call of `of`, and their handles given to others. A
  /// kernel may also have been given another required cluster size.
  /// This lets go of each `Module` whose kernels no node has any more.
  void look_again() noexcept;

 private:
  std::unordered_map<CUfunction, std::pair<ResourcePtr, std::uint64_t>> functions_;
  std::vector<CUfunction> of_modules_;
  std::uint64_t round_ = 0;
};

}  // namespace cudag::detail
