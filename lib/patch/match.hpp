#pragma once

#include "program/task_bodies.hpp"

namespace cudag::detail {

/// How the nodes of a graph pair with the exec nodes of a program.
struct Match {
  /// An exec node whose node may differ from it, or is gone if `op` is null.
  struct Suspect {
    ExecNodeIndex exec_node;
    bool enabled;
    const Op* op;
  };

  /// An exec node of the top body, and the slot of the node that it is to run, or `none`.
  struct Pair {
    ExecNodeIndex exec_node;
    std::uint32_t slot;
  };

  /// For a caller that pairs the top body itself, and answers for its order and its source.
  struct Given {
    std::span<const Pair> pairs;              ///< The other exec nodes are as they were.
    std::span<const ResourcePtr> conditions;  ///< If the graph is another: those that are to take over.
  };

  /// Empties the lists and keeps their storage.
  void clear() noexcept;

  std::vector<Suspect> suspects;
  std::vector<std::pair<ExecNodeIndex, std::string>> renames;
  std::vector<std::pair<BodyIndex, std::uint64_t>> versions;  ///< Of bodies whose pairing stands.
  std::vector<std::pair<BodyIndex, Source>> sources;          ///< Of bodies that were paired anew.
  std::optional<SymbolTable> symbols;                         ///< If any symbol takes over a slot.
  std::size_t removed = 0;                                    ///< Exec nodes that newly lose their node.
  bool edges_differ = false;
};

/// Whether a match may give up on an order that is costly to compare.
enum class Patience : unsigned char { bounded, unbounded };

/// Pairs `graph` with `program`, reading only the edit log where that is enough.
/// Throws `Refusal` if their shapes differ.
void match(const Program& program, const Graph& graph, TaskBodies& tasks, Patience patience, Match& result);

void match(const Program& program, const Graph& graph, const Match::Given& given, TaskBodies& tasks,
           Patience patience, Match& result);

/// Throws the `Refusal` for a change of the order between two nodes.
[[noreturn]] void refuse_order(OrderChange::What what, const std::string& from, const std::string& to);

/// Adds the task at `exec_node`, whose node was not edited but may take a `Param` that was set.
void match_task(const Program& program, ExecNodeIndex exec_node, TaskBodies& tasks, Patience patience,
                Match& result);

/// The hash of edges that are not known.
inline constexpr std::uint64_t unknown_edges = 1;

}  // namespace cudag::detail
