#include "exec/updater.hpp"

#include <array>
#include <boost/container_hash/hash.hpp>

#include "order/numbered_graph.hpp"
#include "program/flatten.hpp"
#include "support/fail.hpp"

namespace cudag {

std::string_view to_string(Route route) noexcept {
  constexpr std::array names{"unchanged", "patched", "whole", "cached", "rebuilt", "partial"};
  return names.at(static_cast<std::size_t>(route));
}

namespace detail {
namespace {

/// A hash of each node's kind and of its longest path from a root, which no numbering and no implied edge
/// changes.
template <class KindOf>
std::size_t shape_key(const Dag& dag, const KindOf& kind_of) {
  std::vector<std::uint32_t> depths(dag.size());
  std::size_t key = 0;
  for (const std::uint32_t vertex : dag.order) {
    for (const Link link : dag.preds(vertex))
      depths[vertex] = std::max(depths[vertex], depths[link.from] + 1);
    // Squared, so that the sum tells which kind is at which depth.
    const std::size_t hash =
        boost::hash_value(std::pair{static_cast<unsigned>(kind_of(vertex)), depths[vertex]});
    key += hash * hash;
  }
  return key;
}

}  // namespace

[[gnu::hot]] UpdateReport Updater::update(const Graph& graph, MayInstantiate may_instantiate) {
  if (up_to_date(graph)) {
    change_source_ = ChangeSource::nobody;
    return {};
  }
  if (running_ && !running_->damaged && ArgumentPatch::is_enough(running_->program, graph)) {
    const Entered entered{backend_, Calls::set_arguments};
    const std::size_t calls_before = backend_.calls;
    const ArgumentPatch::Outcome outcome = arguments_.apply(running_->program, *running_->instance, graph);
    if (outcome == ArgumentPatch::Outcome::done) {
      const std::size_t changed = arguments_.last_count();
      change_source_ = ChangeSource::arguments;
      return {changed > 0 ? Route::patched : Route::unchanged, changed, backend_.calls - calls_before, {}};
    }
    running_->damaged = outcome == ArgumentPatch::Outcome::damaged;
  }
  return update_fully(graph, may_instantiate);
}

UpdateReport Updater::update_fully(const Graph& graph, MayInstantiate may_instantiate) {
  const Entered entered{backend_};
  cache_.release_pushed_out();
  if (remembered_ != nullptr) remembered_->forget_expired();
  // Who has asked for the whole exec may ask after each patch, so it stays for as long as the shape does.
  if (joined_ && joined_->instance &&
      (in_pieces_->graph_id != graph.id() || !graph.reshaped_since(in_pieces_->version))) {
    run(std::exchange(joined_, nullptr));
    change_source_ = ChangeSource::nobody;
  }
  Attempt attempt{graph, may_instantiate, TaskBodies{backend_, programs(), remembered_}, {}, {}};
  const std::size_t calls_before = backend_.calls;
  try {
    take_route(attempt);
  } catch (...) {
    patch_.abandon();
    throw;
  }
  UpdateReport& report = attempt.report;
  report.driver_calls = backend_.calls - calls_before;
  cache_.count(report.route == Route::partial ? Route::rebuilt : report.route);
  change_source_ = in_pieces_                       ? ChangeSource::pieces
                   : report.route == Route::rebuilt ? ChangeSource::program
                                                    : ChangeSource::patch;
  drop_joined();
  return std::move(report);
}

void Updater::take_route(Attempt& attempt) {
  UpdateReport& report = attempt.report;
  const Graph& graph = attempt.graph;
  if (empty()) {
    report.reason = "the exec was empty";
    return rebuild(attempt);
  }
  // For another graph, a cached shape of just its size is likelier to match than the running one, and
  // runs faster than that one would with nodes disabled.
  const bool cache_first =
      in_pieces_ ? in_pieces_->graph_id != graph.id() && in_pieces_->node_count != graph.nodes().size
                 : running_->program.bodies[0].source.graph_id != graph.id() &&
                       fit(running_->program, graph) != Fit::exact;
  if (cache_first && revive(attempt, Fit::exact)) {
    report.reason = "the graph has another number of nodes or edges";
    return;
  }
  report.reason.clear();
  if (in_pieces_ ? update_pieces(*in_pieces_, attempt) : patch_running(attempt)) return;
  if ((cache_first || !revive(attempt, Fit::exact)) && !revive(attempt, Fit::possible) &&
      !revive_pieces(attempt))
    rebuild(attempt);
}

bool Updater::patch_running(Attempt& attempt) {
  running_->repaired(backend_);
  if (!prepare(running_->program, *running_->instance, attempt)) return false;
  if (attempt.may_instantiate == MayInstantiate::no || !too_many_removed()) return apply(*running_, attempt);
  attempt.report.reason = "more than a quarter of the nodes had been removed, so they are dropped";
  patch_.abandon();
  return false;
}

Updater::Fit Updater::fit(const Program& program, const Graph& graph) noexcept {
  const Dag& dag = program.bodies[0].dag;
  const std::size_t nodes = graph.nodes().size;
  if (nodes > dag.size() || nodes + program.removed_count < dag.size()) return Fit::impossible;
  return nodes == dag.size() && graph.topology().all().size == dag.links.size() ? Fit::exact : Fit::possible;
}

bool Updater::has_key_of(WholeExec& shape, Attempt& attempt) {
  const Program& program = shape.program;
  // Removed exec nodes still count in the key, and the graph may or may not have them again.
  if (program.removed_count > 0) return true;
  if (!shape.key)
    shape.key = shape_key(program.bodies[0].dag,
                          [&](ExecNodeIndex exec_node) { return program.nodes[exec_node].op.kind; });
  if (!attempt.key) {
    NumberedGraph numbered{attempt.graph};
    numbered.dag.sort();
    attempt.key =
        shape_key(numbered.dag, [&](std::uint32_t at) { return attempt.graph[numbered.slots[at]].op.kind; });
  }
  return shape.key == attempt.key;
}

bool Updater::too_many_removed() const noexcept {
  constexpr std::size_t always_tolerated = 32;
  const std::size_t removed = running_->program.removed_count + patch_.nodes_removed();
  return patch_.nodes_removed() > 0 && removed > always_tolerated &&
         removed > running_->program.nodes.size() / 4;
}

bool Updater::prepare(Program& program, Instance& instance, Attempt& attempt, const Match::Given* given) {
  try {
    patch_.prepare(program, instance, attempt.graph, attempt.tasks,
                   attempt.may_instantiate == MayInstantiate::yes ? Patience::bounded : Patience::unbounded,
                   given);
    return true;
  } catch (Refusal& refusal) {
    patch_.abandon();
    attempt.note(refusal);
    return false;
  } catch (...) {
    patch_.abandon();
    throw;
  }
}

bool Updater::apply(WholeExec& shape, Attempt& attempt) {
  try {
    patch_.apply();
  } catch (Refusal& refusal) {
    shape.damaged = !patch_.undo();
    patch_.abandon();
    attempt.note(refusal);
    return false;
  } catch (...) {
    shape.damaged = !patch_.undo();
    throw;
  }
  attempt.report.route = patch_.changes_anything() ? Route::patched : Route::unchanged;
  attempt.report.nodes_changed = patch_.nodes_changed();
  if (auto leftovers = patch_.commit()) backend_.retire(std::move(leftovers));
  return true;
}

bool Updater::revive(Attempt& attempt, Fit wanted) {
  std::vector<WholeExec*> shapes = entries_of<WholeExec>(cache_);
  std::erase_if(shapes, [&](const WholeExec* shape) {
    return shape->damaged || fit(shape->program, attempt.graph) != wanted;
  });
  for (WholeExec* shape : shapes) {
    // The key costs a pass over the graph, which a single candidate does not repay.
    if ((shapes.size() > 1 && !has_key_of(*shape, attempt)) ||
        !prepare(shape->program, *shape->instance, attempt))
      continue;
    if (patch_.nodes_removed() > 0) {
      patch_.abandon();
    } else if (apply(*shape, attempt)) {
      run(take_from(cache_, *shape));
      attempt.report.route = Route::cached;
      return true;
    }
  }
  return false;
}

void Updater::rebuild(Attempt& attempt) {
  if (make_pieces(attempt)) return;
  auto shape = std::make_unique<WholeExec>();
  flatten(attempt.graph, attempt.tasks, shape->program);
  if (attempt.may_instantiate == MayInstantiate::no) {
    fail(Errc::not_updatable, "cannot update in place: ", attempt.report.reason);
  }
  shape->instance = backend_.instantiate(shape->program);
  run_new(std::move(shape), attempt);
}

void Updater::run_new(std::unique_ptr<WholeExec> shape, Attempt& attempt) noexcept {
  attempt.report.route = Route::rebuilt;
  attempt.report.nodes_changed = shape->program.nodes.size();
  run(std::move(shape));
}

std::vector<Node> Updater::last_changed() const {
  if (change_source_ == ChangeSource::pieces) return piece_editor_.last_changed(*in_pieces_);
  std::vector<Node> nodes;
  if (change_source_ == ChangeSource::arguments)
    running_->program.append_nodes(arguments_.last_changed(), nodes);
  if (change_source_ == ChangeSource::patch)
    running_->program.append_nodes(patch_.last_changed(running_->program), nodes);
  if (change_source_ == ChangeSource::program) running_->program.append_all_nodes(nodes);
  return nodes;
}

}  // namespace detail
}  // namespace cudag
