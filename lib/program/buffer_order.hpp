#pragma once

#include "program/program.hpp"

namespace cudag::detail {

/// Checks that graph buffers are used only between their allocation and their free.
class BufferOrder {
 public:
  BufferOrder(const Program& program, const SymbolTable& symbols) noexcept
      : program_{program}, symbols_{symbols} {}

  /// Notes what the node at `index` would use if it ran `op`. Throws for a buffer that the program lacks.
  void add(ExecNodeIndex index, const Op& op);

  /// Notes that a free must follow its allocation.
  void add_free(std::uint32_t slot);

  /// Throws `Errc::bad_argument`, naming the use and the allocation or free.
  void check();

 private:
  using Use = std::pair<std::uint32_t, ExecNodeIndex>;  // The buffer's slot, and the exec node.

  /// How many of `uses` come before the first that is out of order.
  [[nodiscard]] std::size_t count_ordered(std::span<const Use> uses) const;

  const Program& program_;
  const SymbolTable& symbols_;
  std::vector<Use> uses_;
};

}  // namespace cudag::detail
