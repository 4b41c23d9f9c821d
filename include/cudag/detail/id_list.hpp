#pragma once

#include <array>
#include <cudag/node.hpp>
#include <span>

namespace cudag::detail {

/// A list of nodes whose copies share what they have in common, so that `flow = flow >> node` or
/// `flow = node | flow` in a loop takes linear time. Short lists allocate nothing.
class IdList {
 public:
  IdList() = default;
  explicit IdList(NodeId id) noexcept : local_{id}, size_{1} {}
  IdList(NodeId first, NodeId second) noexcept : local_{first, second}, size_{2} {}

  [[nodiscard]] std::span<const NodeId> ids() const noexcept;
  void append(std::span<const NodeId> more);

  /// Copies only the shorter of the two lists.
  void append(const IdList& more);

 private:
  struct Block;

  void prepend(std::span<const NodeId> more);
  void start_block(std::span<const NodeId> front, std::span<const NodeId> back);

  std::array<NodeId, 3> local_{};
  std::size_t size_ = 0;
  std::size_t first_ = 0;  // The index of the first id in `block_`.
  std::shared_ptr<Block> block_;
};

}  // namespace cudag::detail
