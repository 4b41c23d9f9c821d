#include "exec/whole_exec.hpp"

#include <boost/container_hash/hash.hpp>

#include "order/numbered_graph.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

/// Hashes each node's kind and the length of its longest path from a root. Neither the numbering of the nodes
/// nor an implied edge changes the result.
template <class KindOf>
std::size_t topology_key(const Dag& dag, const KindOf& kind_of) {
  std::vector<std::uint32_t> depths(dag.size());
  std::size_t key = 0;
  for (const std::uint32_t vertex : dag.order) {
    for (const Link link : dag.preds(vertex))
      depths[vertex] = std::max(depths[vertex], depths[link.from] + 1);
    // Each hash is squared, so that the sum tells which kind is at which depth.
    const std::size_t hash =
        boost::hash_value(std::pair{static_cast<unsigned>(kind_of(vertex)), depths[vertex]});
    key += hash * hash;
  }
  return key;
}

}  // namespace

bool WholeExec::update(UpdateAttempt& attempt) {
  Patch& patch = attempt.tools.patch;
  lowered_.repaired(attempt.tools.backend);
  if (!prepare(attempt)) return false;
  if (attempt.may_instantiate == MayInstantiate::no || !too_many_removed(patch)) return apply(attempt);
  attempt.report.reason = "more than a quarter of the nodes had been removed, so they are dropped";
  patch.abandon();
  return false;
}

std::unique_ptr<RunnableGraph> WholeExec::revive(UpdateAttempt& attempt, std::size_t candidates) {
  // The key costs a pass over the graph, which a single candidate does not repay.
  if ((candidates > 1 && !has_key_of(attempt)) || !prepare(attempt)) return nullptr;
  if (attempt.tools.patch.nodes_removed() > 0) {
    attempt.tools.patch.abandon();
    return nullptr;
  }
  return apply(attempt) ? take_from(attempt.tools.cache, *this) : nullptr;
}

Fit WholeExec::fit(const Graph& graph) const noexcept {
  const Dag& dag = lowered_.program.bodies[0].dag;
  const std::size_t nodes = graph.nodes().size;
  if (nodes > dag.size() || nodes + lowered_.program.removed_count < dag.size()) return Fit::impossible;
  return nodes == dag.size() && graph.topology().all().size == dag.links.size() ? Fit::exact : Fit::possible;
}

bool WholeExec::is_likely_to_match(const Graph& graph) const noexcept {
  return lowered_.program.bodies[0].source.graph_id == graph.id() || fit(graph) == Fit::exact;
}

bool WholeExec::has_key_of(UpdateAttempt& attempt) {
  const Program& program = lowered_.program;
  // Removed nodes still count in the key, and the graph may or may not have them again.
  if (program.removed_count > 0) return true;
  if (!topology_key_)
    topology_key_ = topology_key(program.bodies[0].dag,
                                 [&](ExecNodeIndex index) { return program.nodes[index].op.kind; });
  if (!attempt.topology_key) {
    NumberedGraph numbered{attempt.graph};
    numbered.dag.sort();
    attempt.topology_key = topology_key(
        numbered.dag, [&](std::uint32_t at) { return attempt.graph[numbered.slots[at]].op.kind; });
  }
  return topology_key_ == attempt.topology_key;
}

bool WholeExec::too_many_removed(const Patch& patch) const noexcept {
  const std::size_t removed = lowered_.program.removed_count + patch.nodes_removed();
  return patch.nodes_removed() > 0 && removed > threshold::tolerated_removed_nodes &&
         removed > node_count() / threshold::removed_share_divisor;
}

bool WholeExec::prepare(UpdateAttempt& attempt) {
  Patch& patch = attempt.tools.patch;
  try {
    patch.prepare(lowered_.program, *lowered_.instance, attempt.graph, attempt.tasks,
                  attempt.may_instantiate == MayInstantiate::yes ? Patience::bounded : Patience::unbounded);
    return true;
  } catch (Refusal& refusal) {
    patch.abandon();
    attempt.note(refusal);
    return false;
  } catch (...) {
    patch.abandon();
    throw;
  }
}

bool WholeExec::apply(UpdateAttempt& attempt) {
  Patch& patch = attempt.tools.patch;
  try {
    patch.apply();
  } catch (Refusal& refusal) {
    lowered_.damaged = !patch.undo();
    patch.abandon();
    attempt.note(refusal);
    return false;
  } catch (...) {
    lowered_.damaged = !patch.undo();
    throw;
  }
  attempt.report.route = patch.changes_anything() ? Route::patched : Route::unchanged;
  attempt.report.nodes_changed = patch.nodes_changed();
  if (auto released = patch.commit()) attempt.tools.backend.retire(std::move(released));
  return true;
}

std::vector<Node> WholeExec::last_changed(const UpdateTools& tools, Route route) {
  Program& program = lowered_.program;
  std::vector<Node> nodes;
  if (route == Route::rebuilt) {
    program.append_all_nodes(nodes);
  } else {
    program.append_nodes(tools.patch.last_changed(program), nodes);
  }
  return nodes;
}

}  // namespace cudag::detail
