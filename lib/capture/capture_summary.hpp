#pragma once

#include <vector>

#include "driver/driver.hpp"
#include "driver/pending_step.hpp"

namespace cudag::detail {

/// Summarizes a driver graph for the recorder, at about a tenth of the cost of reading the graph into ops.
struct CaptureSummary {
  struct PageableTarget {
    ByteRange bytes;
    std::size_t node;  ///< The position in `nodes` of the copy, or of the child around it.
    bool is_plain;     ///< The copy is in the top graph, and has one row that begins at `bytes`.
  };

  /// Whether one of the first `count` nodes may write these bytes of pageable memory.
  [[nodiscard]] bool may_write(ByteRange bytes, std::size_t count) const noexcept;
  [[nodiscard]] bool has_host_work() const noexcept { return first_host_node_ != SIZE_MAX; }
  [[nodiscard]] bool is_allocated_here(CUdeviceptr at) const noexcept;

  /// Replaces the contents. The device must be current.
  void take(CUgraph graph, int device);

  std::vector<CUgraphNode> nodes;

  /// A signature of the graph. If two graphs have equal outlines, `cuGraphExecUpdate` from one to the other
  /// either works correctly or reports a failure.
  std::vector<std::uint32_t> outline;

  /// The copies' sources and targets in pageable memory, which the driver touches during the launch call.
  std::vector<std::uintptr_t> pageable_sources;
  std::vector<PageableTarget> pageable_targets;
  /// The addresses that the graph allocates and does not free.
  std::vector<CUdeviceptr> outliving;

  std::vector<std::uint32_t> transfers;  ///< The positions in `nodes` of the fills and copies.

  std::size_t kernels = 0;

  bool has_host_copies = false;  ///< A copy reads or writes pinned memory.
  bool has_memory_nodes = false;
  bool frees_others = false;         ///< The graph frees memory that it did not allocate.
  bool allocates_elsewhere = false;  ///< An allocation is not in the memory of the capturing device.
  bool records_events = false;       ///< The graph records an event that other code can wait for.
  bool waits_for_events = false;
  bool copies_nowhere = false;  ///< A copy uses memory that is neither allocated now nor by this graph.
  bool readable = true;         ///< The nodes would behave the same if they were read into ops.
  /// If set, why `cuGraphExecUpdate` must not be used to or from this graph.
  const char* obstacle = nullptr;

 private:
  void add(CUgraph graph, std::vector<CUgraphNode>& its_nodes, int architecture);
  void add_other(CUgraphNode node, CUgraphNodeType type, int architecture);
  void add_copy(CUgraphNode node);
  void add_operand_kinds(std::uint32_t kinds);

  int device_ = 0;
  bool in_child_ = false;
  std::size_t present_node_ = 0;
  std::size_t first_host_node_ = SIZE_MAX;
  std::vector<CUdeviceptr> freed_;
  std::vector<std::pair<CUdeviceptr, std::size_t>> allocated_;
  std::vector<std::uintptr_t> unknown_;
  std::vector<std::uint32_t> operand_kinds_;  // The distinct memory kinds among the copies and fills.
};

}  // namespace cudag::detail
