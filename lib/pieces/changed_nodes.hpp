#pragma once

#include "graph/symbols.hpp"
#include "patch/patch.hpp"
#include "pieces/piece_changes.hpp"

namespace cudag::detail {

/// The nodes that one update of an exec in pieces finds new, gone or with other work.
class ChangedNodes {
 public:
  void add_all(std::span<Piece* const> pieces) noexcept;

  /// A node and those inside it.
  void add_new(const Graph& graph, std::uint32_t slot);

  /// Those that a patch knows, which holds for as long as the patch is not used again.
  void add(const Patch& patch, Piece& piece);

  /// Those of a piece that is replaced, or in which nodes move. The piece must still be as it was.
  void compare(const Piece& piece, const ExecChanges& changes, const Graph& graph, TaskBodies& tasks);

  [[nodiscard]] std::size_t count() const noexcept { return count_; }

  /// Those that are not gone, once the update has been committed to `exec`.
  [[nodiscard]] std::vector<Node> nodes(const PieceSequence& sequence) const;

 private:
  void compare(const Program& program, ExecNodeIndex index, const Graph& graph, std::uint32_t slot,
               bool around_enabled, TaskBodies& tasks);
  void compare(const Program& program, const Body& body, const Graph& graph, bool around_enabled,
               TaskBodies& tasks);
  void add(const Graph& graph, std::uint32_t slot);
  void add_gone(const Program& program, ExecNodeIndex index) noexcept;

  bool all_ = false;
  std::size_t count_ = 0;
  std::vector<WeakNode> nodes_;
  std::vector<std::pair<const Patch*, Piece*>> patches_;
};

}  // namespace cudag::detail
