#pragma once

#include "program/task_bodies.hpp"

namespace cudag::detail {

/// How the nodes of a graph pair with the exec nodes of a program.
struct Match {
  /// An exec node that may differ from the graph's node. `op` is null if that node is gone.
  struct Suspect {
    ExecNodeIndex index;
    bool enabled;
    const Op* op;
  };

  /// An exec node of the top body, and the slot of the node that it is to run, or `none`.
  struct Pair {
    ExecNodeIndex index;
    std::uint32_t slot;
  };

  /// The pairs of the top body, from a caller that has checked their order and will update the body's
  /// `Source`.
  struct Given {
    std::span<const Pair> pairs;  ///< The other exec nodes are as they were.
                                  /// For another graph, the conditions that replace the program's.
    std::span<const ResourcePtr> conditions;
  };

  /// Empties the lists and keeps their storage.
  void clear() noexcept;

  std::vector<Suspect> suspects;
  std::vector<std::pair<ExecNodeIndex, std::string>> renames;
  /// The new versions of the bodies that keep their pairing.
  std::vector<std::pair<BodyIndex, std::uint64_t>> versions;
  /// The new sources of the bodies that were paired anew.
  std::vector<std::pair<BodyIndex, Source>> sources;
  /// The new table, if any symbol takes over a slot.
  std::optional<SymbolTable> symbols;
  std::size_t removed = 0;  ///< How many exec nodes this match removes.
  bool edges_differ = false;
};

/// Whether a match may give up on an order that is costly to compare.
enum class Patience : unsigned char { bounded, unbounded };

/// Pairs `graph` with `program`, reading only the edit log where that is enough. Throws `Refusal` if their
/// topologies differ.
void match(const Program& program, const Graph& graph, TaskBodies& tasks, Patience patience, Match& result);

void match(const Program& program, const Graph& graph, const Match::Given& given, TaskBodies& tasks,
           Patience patience, Match& result);

/// Throws the `Refusal` for a change of the order between two nodes.
[[noreturn]] void refuse_order(OrderChange::What what, const std::string& from, const std::string& to);

/// Adds the task at `index`, whose node was not edited but may take a `Param` that was set.
void match_task(const Program& program, ExecNodeIndex index, TaskBodies& tasks, Patience patience,
                Match& result);

/// The value of `Source::edge_hash` when the graph's edges are not known.
inline constexpr std::uint64_t unknown_edges = 1;

}  // namespace cudag::detail
