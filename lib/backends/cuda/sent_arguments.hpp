#pragma once

#include <span>
#include <vector>

#include "kernels/builtin_arguments.hpp"
#include "program/param_table.hpp"

namespace cudag::detail {

/// What the device was last sent as the arguments of each node, so that only the pieces that differ are sent
/// again. A library's kernel takes kilobytes, of which an exec node changes a few bytes.
class SentArguments {
 public:
  explicit SentArguments(std::size_t exec_nodes) : exec_nodes_{exec_nodes} {}

  /// Adds the pieces of `arguments` that the device may lack, and takes them as sent.
  void append_changes(ExecNodeIndex index, void* node, std::span<const std::byte> arguments,
                      std::vector<ArgumentPiece>& pieces);

  /// The node may hold anything now.
  void forget(ExecNodeIndex index) noexcept {
    if (!copies_.empty()) copies_[index].bytes.clear();
  }

  /// From now on, broadcasts write to `target`, among the `size` bytes of the exec node's arguments.
  void share(ExecNodeIndex index, std::size_t size, const PatchTarget& target);

 private:
  struct Copy {
    std::vector<std::byte> bytes;       // Empty while they are unknown.
    std::vector<std::uint32_t> shared;  // The offsets of the pieces that are never known.
  };

  Copy& copy_of(ExecNodeIndex index);

  std::size_t exec_nodes_;
  std::vector<Copy> copies_;  // By exec node, once any needs one.
};

}  // namespace cudag::detail
