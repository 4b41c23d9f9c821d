// The routes of an `Updater` that lead to or from a row of pieces.

#include <algorithm>

#include "plan/flatten.hpp"
#include "plan/updater.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// For a patch that is prepared and never applied.
struct NoInstance final : Instance {
  void set(StepIndex /*step*/, const Work& /*work*/, Extent /*extent*/) override {}
  void enable(StepIndex /*step*/, const Work& /*work*/) override {}
  void disable(StepIndex /*step*/) override {}
  void refresh(StepIndex /*step*/, const Work& /*work*/) override {}
};

}  // namespace

Cutting cutting_for(const ExecOptions& options) {
  if (options.piece_size == 0)
    fail(Errc::bad_argument, "piece_size is 0: to keep the graph in one piece, ask for Reshaping::whole");
  // A kernel launches one exec.
  return {options.device_launch ? Reshaping::whole : options.reshaping, options.piece_size};
}

bool Updater::update_row(Row& row, Attempt& attempt) try {
  // Another graph is more likely to take turns with this one than to be its next version. So the row is left
  // whole for the cache, unless a patch will do.
  const bool follows = row.graph_id == attempt.graph.id() || row.graph_id == 0;
  std::size_t room = 0;
  for (const auto& piece : row.pieces) room += piece->size() - piece->spares;
  if (!follows && attempt.may_instantiate == MayInstantiate::yes &&
      attempt.graph.nodes().size < room - room / 4) {
    throw Refusal{"the graph has another number of nodes or edges"};
  }
  UpdateReport report =
      rows_.update(row, attempt.graph, attempt.tasks, follows ? attempt.may_instantiate : MayInstantiate::no);
  if (!attempt.report.reason.empty()) report.reason = std::move(attempt.report.reason);
  attempt.report = std::move(report);
  return true;
} catch (Refusal& refusal) {
  attempt.note(refusal);
  return false;
}

bool Updater::revive_row(Attempt& attempt) {
  for (Row* cached : entries_of<Row>(cache_)) {
    const bool may_fit =
        cached->graph_id == attempt.graph.id() || cached->node_count == attempt.graph.nodes().size;
    if (!may_fit || cached->damaged()) continue;
    // The pieces that it replaces go to the cache, and must not push it out.
    std::unique_ptr<Row> row = take_from(cache_, *cached);
    const auto put_back = [&] {
      const std::size_t nodes = row->size();
      cache_.keep(std::move(row), nodes);
    };
    try {
      if (update_row(*row, attempt)) {
        attempt.report.route = std::max(attempt.report.route, Route::cached);
        run(std::move(row));
        return true;
      }
    } catch (...) {
      put_back();
      throw;
    }
    put_back();
  }
  return false;
}

/// Cuts that nobody asked for must not make `in_place` refuse what it would accept without them.
bool Updater::undo_cuts(Attempt& attempt) {
  if (attempt.may_instantiate == MayInstantiate::yes || cutting_.reshaping != Reshaping::adaptive)
    return false;
  if (patch_joined(attempt)) return true;
  if (!was_cut_away(attempt) || !kept_nodes_fit(attempt)) return false;
  auto shape = std::make_unique<Shape>();
  flatten(attempt.graph, attempt.tasks, shape->program);
  shape->instance = backend_.instantiate(shape->program);
  run_new(std::move(shape), attempt);
  return true;
}

/// Finds all refusals but the back end's, with no instance.
bool Updater::may_patch(Program& program, Attempt& attempt, const Match::Given* given) {
  NoInstance nothing;
  const bool prepared = prepare(program, nothing, attempt, given);
  patch_.abandon();
  program.params.forget_targets();
  return prepared;
}

bool Updater::patch_joined(Attempt& attempt) {
  if (!row_ || attempt.graph.nodes().size > row_->node_count) return false;
  Shape& shape = *whole();
  const bool was_asked_for = shape.instance != nullptr;
  if (!was_asked_for) {
    if (!may_patch(shape.program, attempt)) {
      drop_joined();
      return false;
    }
    shape.instance = backend_.instantiate(shape.program);
  }
  shape.repaired(backend_);
  if (!prepare(shape.program, *shape.instance, attempt) || !apply(shape, attempt)) {
    if (!was_asked_for) drop_joined();
    return false;
  }
  run_new(std::exchange(joined_, nullptr), attempt);
  return true;
}

/// Whether a whole exec would have a shape at hand for the graph, where this one has only a row.
bool Updater::was_cut_away(Attempt& attempt) {
  const Graph& graph = attempt.graph;
  if (running_) {
    const Source& source = running_->program.bodies[0].source;
    if (source.graph_id == graph.id() && !graph.reshaped_since(source.version)) return false;
  }
  if (row_ && row_->ran_earlier(graph)) return true;
  return std::ranges::any_of(entries_of<Row>(cache_), [&](const Row* row) {
    if (row->ran_earlier(graph)) return true;
    if (graph.nodes().size > row->node_count) return false;
    Program joined;
    join(*row, joined);
    return may_patch(joined, attempt);
  });
}

/// Whether the nodes that the graph still has could be patched, whatever has become of the others.
bool Updater::kept_nodes_fit(Attempt& attempt) try {
  Shape& shape = *whole();
  const Source& source = shape.program.bodies[0].source;
  if (source.graph_id != attempt.graph.id()) return true;
  std::vector<Match::Pair> pairs;
  for (StepIndex step = 0; step < source.ids.size(); ++step) {
    if (attempt.graph.contains(source.ids[step])) pairs.push_back({step, source.ids[step].slot});
  }
  const Match::Given given{pairs, {}};
  const bool fit = shape.instance ? prepare(shape.program, *shape.instance, attempt, &given)
                                  : may_patch(shape.program, attempt, &given);
  patch_.abandon();
  return fit;
} catch (const Error& error) {
  // One of them takes the graph buffer of a new node.
  if (error.code() != Errc::foreign_node) throw;
  return true;
}

bool Updater::make_row(Attempt& attempt) {
  const Graph& graph = attempt.graph;
  const bool was_edited = std::ranges::any_of(
      programs(), [&](const Program* program) { return program->bodies[0].source.graph_id == graph.id(); });
  const bool wanted = cutting_.reshaping == Reshaping::adaptive
                          ? was_edited && graph.total_size() >= cutting_.piece_size / 4
                          : cutting_.reshaping == Reshaping::expected;
  if (!wanted || graph.nodes().size == 0 || attempt.may_instantiate == MayInstantiate::no) return false;
  auto row = std::make_unique<Row>();
  if (!update_row(*row, attempt)) return false;
  run(std::move(row));
  return true;
}

}  // namespace cudag::detail
