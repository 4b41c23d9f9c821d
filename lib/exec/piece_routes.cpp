// The routes of an `Updater` that lead to or from an exec in pieces.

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

bool Updater::update_pieces(ExecInPieces& exec, Attempt& attempt) try {
  // Another graph is more likely to take turns with this one than to be its next version. So the exec is left
  // whole for the cache, unless a patch will do.
  const bool follows = exec.graph_id == attempt.graph.id() || exec.graph_id == 0;
  std::size_t room = 0;
  for (const auto& piece : exec.pieces) room += piece->size() - piece->spares;
  if (!follows && attempt.may_instantiate == MayInstantiate::yes &&
      attempt.graph.nodes().size < room - room / 4) {
    throw Refusal{"the graph has another number of nodes or edges"};
  }
  UpdateReport report = piece_editor_.update(exec, attempt.graph, attempt.tasks,
                                             follows ? attempt.may_instantiate : MayInstantiate::no);
  if (!attempt.report.reason.empty()) report.reason = std::move(attempt.report.reason);
  attempt.report = std::move(report);
  return true;
} catch (Refusal& refusal) {
  attempt.note(refusal);
  return false;
}

bool Updater::revive_pieces(Attempt& attempt) {
  for (ExecInPieces* cached : entries_of<ExecInPieces>(cache_)) {
    const bool may_fit =
        cached->graph_id == attempt.graph.id() || cached->node_count == attempt.graph.nodes().size;
    if (!may_fit || cached->damaged()) continue;
    // The pieces that it replaces go to the cache, and must not push it out.
    std::unique_ptr<ExecInPieces> exec = take_from(cache_, *cached);
    const auto put_back = [&] {
      const std::size_t nodes = exec->size();
      cache_.keep(std::move(exec), nodes);
    };
    try {
      if (update_pieces(*exec, attempt)) {
        attempt.report.route = std::max(attempt.report.route, Route::cached);
        run(std::move(exec));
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

bool Updater::make_pieces(Attempt& attempt) {
  const Graph& graph = attempt.graph;
  const bool was_edited = std::ranges::any_of(
      programs(), [&](const Program* program) { return program->bodies[0].source.graph_id == graph.id(); });
  const bool wanted = cutting_.reshaping == Reshaping::adaptive
                          ? was_edited && graph.total_size() >= cutting_.piece_size / 4
                          : cutting_.reshaping == Reshaping::expected;
  if (!wanted || graph.nodes().size == 0 || attempt.may_instantiate == MayInstantiate::no) return false;
  auto exec = std::make_unique<ExecInPieces>();
  if (!update_pieces(*exec, attempt)) return false;
  run(std::move(exec));
  return true;
}

}  // namespace cudag::detail
