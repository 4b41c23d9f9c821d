#pragma once

#include <array>
#include <cudag/node.hpp>
#include <span>

namespace cudag::detail {

/// A list of nodes whose copies share their common prefix, so that `flow = flow >> node` in a loop
/// takes linear time. Short lists allocate nothing.
class IdList {
 public:
  IdList() = default;
  explicit IdList(NodeId id) noexcept : local_{id}, size_{1} {}
  IdList(NodeId first, NodeId second) noexcept : local_{first, second}, size_{2} {}

  [[nodiscard]] std::span<const NodeId> ids() const noexcept;
  void append(std::span<const NodeId> more);

 private:
  struct Block;

  std::array<NodeId, 3> local_{};
  std::size_t size_ = 0;
  std::shared_ptr<Block> block_;
};

}  // namespace cudag::detail
