#pragma once

#include <vector>

#include "driver/driver.hpp"

namespace cudag::detail {

/// What a recorder must know of a driver graph, for about a tenth of what reading it would cost.
struct Survey {
  /// Replaces the contents. The device must be current.
  void take(CUgraph graph, int device);

  std::vector<CUgraphNode> nodes;

  /// Equal for two graphs if `cuGraphExecUpdate` either turns one into the other or says that it cannot.
  std::vector<std::uint32_t> outline;

  /// Those of its copies' operands that no device knows, which the driver touches during the launch call.
  std::vector<std::uintptr_t> pageable;

  /// The addresses that it allocates and does not free.
  std::vector<CUdeviceptr> outliving;

  bool host_work = false;
  bool pageable_source = false;
  bool copies_nowhere = false;     ///< Some operand is neither allocated now, nor by this graph.
  bool readable = true;            ///< As ops, its nodes would do just what they do in this graph.
  const char* obstacle = nullptr;  ///< Why an exec of it must neither be nor have been updated, if so.

 private:
  [[nodiscard]] bool is_allocated_here(CUdeviceptr at) const noexcept;
  void add(CUgraph graph, std::vector<CUgraphNode>& its_nodes, bool clusters);
  void add_other(CUgraphNode node, CUgraphNodeType type, bool clusters);

  std::vector<CUdeviceptr> freed_;
  std::vector<std::pair<CUdeviceptr, std::size_t>> allocated_;
  std::vector<std::uintptr_t> unknown_;
};

}  // namespace cudag::detail
