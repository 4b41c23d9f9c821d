#pragma once

#include "patch/exec_cache.hpp"
#include "patch/lowered_program.hpp"
#include "pieces/subgraph.hpp"
#include "program/task_bodies.hpp"

namespace cudag::detail {

/// What a piece has in common with the graph, looking along chains through the exec nodes that have no node.
enum class Likeness : unsigned char { same_edges, same_order };

/// Some nodes of a graph as one exec. Its program has only the edges among them, and spare exec nodes in its
/// chains.
struct Piece final : Cached, LoweredProgram {
  static constexpr CacheSection cache_section = CacheSection::pieces;

  /// An exec node's neighbours where the edge is the only way out of one kernel and the only way into the
  /// next.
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

  /// By position, and `none` where the exec node is removed or spare.
  [[nodiscard]] Slots slots() const;

  std::vector<Neighbours> chains;  ///< By position.
  std::uint32_t spares = 0;        ///< How many it began with.
  std::uint32_t rank = 0;          ///< Its place in its exec.
  Likeness likeness = Likeness::same_edges;
};

/// Flattens nodes that are in topological order, with a spare exec node after every so many kernels in a
/// chain. The piece has no instance yet. Throws `Refusal` if the graph must not run in pieces.
std::unique_ptr<Piece> make_piece(const Subgraph& nodes, std::size_t spare_interval, TaskBodies& tasks);

}  // namespace cudag::detail
