#pragma once

#include <array>
#include <unordered_set>

#include "order/dag.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {

/// Says whether one vertex's work is done before another's, in memory linear in the graph. Vertices are added
/// and numbered in a topological order. The one that is being added is the open vertex.
///
/// Each vertex joins a chain, and keeps a vector clock with the latest ancestor in each of a fixed
/// number of lanes. That answers at once while the graph is no wider than the lanes. In a wider one
/// chains take over each other's lanes, and the clocks only prune a search. Hazards need an exact answer
/// for each use of a byte, and a plain search for each would be quadratic.
class Precedence {
 public:
  explicit Precedence(std::uint32_t count);

  /// Gives the open vertex an edge from an earlier one.
  void link(std::uint32_t from, EdgeKind kind);

  /// Whether `vertex` comes before the open vertex, by the edges so far.
  [[nodiscard]] bool precedes(std::uint32_t vertex) { return precedes(vertex, open()); }

  /// Whether one vertex comes before another, which may be closed.
  [[nodiscard]] bool precedes(std::uint32_t earlier, std::uint32_t later);

  /// Ends the open vertex, and opens the next.
  void close();

 private:
  using Clock = std::array<std::int32_t, threshold::clock_lanes>;
  enum class Answer : unsigned char { no, yes, unknown };

  struct Vertex {
    Clock clock{};
    std::uint32_t lane = 0;
    std::uint32_t chain = 0;  // The first vertex of the chain that this vertex is in.
    std::uint32_t depth = 0;
    std::uint32_t ancestor_of = UINT32_MAX;
    std::uint32_t searched = 0;
    std::uint32_t swept_from = UINT32_MAX;
  };

  [[nodiscard]] std::uint32_t open() const noexcept { return dag_.size(); }
  void start();
  void add(Link link);
  [[nodiscard]] Answer by_clock(std::uint32_t earlier, std::uint32_t later) const noexcept;
  void sweep(std::uint32_t from);
  bool search(std::uint32_t wanted, std::uint32_t start);

  Dag dag_;  // Only the edges that order memory, sorted.
  std::vector<Vertex> vertices_;
  Clock tails_{};
  std::unordered_set<std::uint64_t> proven_;  // What long searches found, so that later ones stop there.
  std::vector<std::uint32_t> stack_;
  std::uint32_t searches_ = 0;
  // When the searches from the open vertex have cost as much as marking all its ancestors,
  // `sweep` marks them.
  std::size_t search_cost_ = 0;
  bool swept_ = false;
};

/// By rank, the vertices of a sorted `dag` that are ordered with every other.
std::vector<bool> find_barriers(const Dag& dag);

}  // namespace cudag::detail
