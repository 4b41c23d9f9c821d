#pragma once

#include "program/program.hpp"
#include "support/retired.hpp"

namespace cudag::detail {

/// What an update or an eviction displaces.
struct ReleasedResources final : Retired {
  void drop_ordered_in(cudaStream_t stream) noexcept override;

  std::vector<Op> ops;
  std::vector<ResourcePtr> resources;
  std::vector<std::shared_ptr<const void>> others;
};

/// Makes `program` let go of what its nodes own, and gives that.
std::unique_ptr<ReleasedResources> release_resources(Program& program);

}  // namespace cudag::detail
