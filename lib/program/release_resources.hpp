#pragma once

#include "program/program.hpp"
#include "support/retired.hpp"

namespace cudag::detail {

/// Holds what an update or an eviction took out of a program, until the queued launches have ended.
struct ReleasedResources final : Retired {
  void drop_ordered_in(cudaStream_t stream) noexcept override;

  std::vector<Op> ops;
  std::vector<ResourcePtr> resources;
  std::vector<std::shared_ptr<const void>> others;
};

/// Takes the buffers, callables and captured work out of `program`, and returns them.
std::unique_ptr<ReleasedResources> release_resources(Program& program);

}  // namespace cudag::detail
