#pragma once

#include "patch/exec_cache.hpp"
#include "patch/lowered_program.hpp"
#include "pieces/subgraph.hpp"
#include "program/task_bodies.hpp"

namespace cudag::detail {

/// Says whether a piece has the graph's very edges or only the same order. Vacant positions in chains are
/// skipped.
enum class Likeness : unsigned char { same_edges, same_order };

/// Runs some nodes of a graph as one instance. The program has only the edges among those nodes, and has
/// spare nodes in its chains of kernels.
struct Piece final : Cached, LoweredProgram {
  static constexpr CacheSection cache_section = CacheSection::pieces;

  /// A kernel's neighbours in a chain. Two kernels are chained if their edge is the only one out of the first
  /// and the only one into the second.
  struct Neighbours {
    std::uint32_t before = none;
    std::uint32_t after = none;
  };

  Piece() noexcept : Cached{cache_section} {}

  [[nodiscard]] std::size_t node_count() const noexcept override { return program.nodes.size(); }
  [[nodiscard]] bool put_aside(Backend& backend) noexcept override { return suspend(backend); }

  [[nodiscard]] std::uint32_t size() const noexcept { return program.bodies[0].dag.size(); }
  [[nodiscard]] Source& source() noexcept { return program.bodies[0].source; }
  [[nodiscard]] const Source& source() const noexcept { return program.bodies[0].source; }

  /// Returns the graph's slot for each position, or `none` where the node is removed or spare.
  [[nodiscard]] Slots slots() const;

  std::vector<Neighbours> chains;  ///< By position.
  std::uint32_t spares = 0;        ///< How many spare nodes the piece began with.
  std::uint32_t rank = 0;          ///< The piece's position in its sequence.
  Likeness likeness = Likeness::same_edges;
};

/// Flattens nodes that are in topological order, with a spare exec node after every so many kernels in a
/// chain. The piece has no instance yet. Throws `Refusal` if the graph must not run in pieces.
std::unique_ptr<Piece> make_piece(const Subgraph& nodes, std::size_t spare_interval, TaskBodies& tasks);

}  // namespace cudag::detail
