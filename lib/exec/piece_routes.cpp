// The routes of an `Updater` that lead to or from a row of pieces.

#include <algorithm>

#include "exec/updater.hpp"
#include "support/fail.hpp"

namespace cudag::detail {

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
