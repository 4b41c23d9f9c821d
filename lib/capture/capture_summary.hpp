#pragma once

#include <vector>

#include "driver/driver.hpp"
#include "driver/pending_step.hpp"

namespace cudag::detail {

/// What a recorder must know of a driver graph, for about a tenth of what reading it would cost.
struct CaptureSummary {
  struct PageableTarget {
    ByteRange bytes;
    std::size_t node;  ///< The position in `nodes` of the copy, or of the child around it.
  };

  /// Whether one of the first `count` nodes may write these bytes of pageable memory.
  [[nodiscard]] bool may_write(ByteRange bytes, std::size_t count) const noexcept;
  [[nodiscard]] bool has_host_work() const noexcept { return first_host_node_ != SIZE_MAX; }
  [[nodiscard]] bool is_allocated_here(CUdeviceptr at) const noexcept;

  /// Replaces the contents. The device must be current.
  void take(CUgraph graph, int device);

  std::vector<CUgraphNode> nodes;

  /// Equal for two graphs if `cuGraphExecUpdate` either turns one into the other or says that it cannot.
  std::vector<std::uint32_t> outline;

  /// Those of its copies' operands that no device knows, which the driver touches during the launch call.
  std::vector<std::uintptr_t> pageable_sources;
  std::vector<PageableTarget> pageable_targets;
  /// The addresses that it allocates and does not free.
  std::vector<CUdeviceptr> outliving;

  bool records_events = false;  ///< The graph records an event that other code can wait for.
  bool waits_for_events = false;
  bool copies_nowhere = false;     ///< Some operand is neither allocated now, nor by this graph.
  bool readable = true;            ///< As ops, its nodes would do just what they do in this graph.
  const char* obstacle = nullptr;  ///< Why an exec of it must neither be nor have been updated, if so.

 private:
  void add(CUgraph graph, std::vector<CUgraphNode>& its_nodes, int architecture);
  void add_other(CUgraphNode node, CUgraphNodeType type, int architecture);
  void add_copy(CUgraphNode node);
  void add_operand_kinds(std::uint32_t kinds);

  std::size_t present_node_ = 0;
  std::size_t first_host_node_ = SIZE_MAX;
  std::vector<CUdeviceptr> freed_;
  std::vector<std::pair<CUdeviceptr, std::size_t>> allocated_;
  std::vector<std::uintptr_t> unknown_;
  std::vector<std::uint32_t> operand_kinds_;  // The distinct ones among its copies and fills.
};

}  // namespace cudag::detail
