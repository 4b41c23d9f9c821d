#pragma once

#include "graph/symbols.hpp"
#include "patch/patch.hpp"
#include "pieces/piece_changes.hpp"

namespace cudag::detail {

/// Collects, for the report, the nodes that one update of an exec in pieces added, removed or changed.
class ChangedNodes {
 public:
  void add_all(std::span<Piece* const> pieces) noexcept;

  /// Adds a new node and the nodes inside it.
  void add_new(const Graph& graph, std::uint32_t slot);

  /// Adds the nodes that a patch changed. They are read from `patch` later, so they are valid until its next
  /// use.
  void add(const Patch& patch, Piece& piece);

  /// Adds the changed nodes of a piece that is replaced, or in which nodes move. The piece must still be as
  /// it was.
  void compare(const Piece& piece, const SequenceChanges& changes, const Graph& graph, TaskBodies& tasks);

  [[nodiscard]] std::size_t count() const noexcept { return count_; }

  /// Lists the nodes that still exist, once the update has been committed to `exec`.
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
