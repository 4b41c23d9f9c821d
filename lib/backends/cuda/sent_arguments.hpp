#pragma once

#include <span>
#include <vector>

#include "kernels/builtin_arguments.hpp"
#include "program/param_table.hpp"

namespace cudag::detail {

/// Remembers the arguments that were last sent to the device for each node, so that only the pieces that
/// differ are sent again. A library's kernel may take kilobytes of arguments, of which an update changes a
/// few bytes.
class SentArguments {
 public:
  explicit SentArguments(std::size_t exec_nodes) : exec_nodes_{exec_nodes} {}

  /// Appends the pieces of `arguments` that the device may lack, and records them as sent.
  void append_changes(ExecNodeIndex index, void* node, std::span<const std::byte> arguments,
                      std::vector<ArgumentPiece>& pieces);

  /// Marks the node's arguments on the device as unknown.
  void forget(ExecNodeIndex index) noexcept {
    if (!copies_.empty()) copies_[index].bytes.clear();
  }

  /// Notes that broadcasts also write to `target`, so its pieces must always be resent. `size` is the size of
  /// all the node's arguments.
  void share(ExecNodeIndex index, std::size_t size, const PatchTarget& target);

 private:
  struct Copy {
    std::vector<std::byte> bytes;       // Empty while the device's bytes are unknown.
    std::vector<std::uint32_t> shared;  // The offsets of the pieces that broadcasts write.
  };

  Copy& copy_of(ExecNodeIndex index);

  std::size_t exec_nodes_;
  std::vector<Copy> copies_;  // Indexed by exec node. Empty until some node needs a copy.
};

}  // namespace cudag::detail
