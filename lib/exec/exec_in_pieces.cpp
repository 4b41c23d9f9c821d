#include "exec/exec_in_pieces.hpp"

#include <algorithm>

namespace cudag::detail {

void ExecInPieces::launch(Backend& backend, const Stream& stream) {
  if (runs_joined()) return joined_->launch(backend, stream);
  if (sequence_.pieces.empty()) return backend.launch(nullptr, stream);
  instances_.clear();
  for (const auto& piece : sequence_.pieces) instances_.push_back(piece->repaired(backend));
  backend.launch_in_sequence(instances_, stream);
}

void ExecInPieces::upload(Backend& backend, const Stream& stream) {
  if (runs_joined()) return joined_->upload(backend, stream);
  if (sequence_.pieces.empty()) return backend.upload(nullptr, stream);
  for (const auto& piece : sequence_.pieces) backend.upload(piece->repaired(backend), stream);
}

std::size_t ExecInPieces::node_count() const noexcept {
  std::size_t count = 0;
  for (const auto& piece : sequence_.pieces) count += piece->program.nodes.size() - piece->spares;
  return count;
}

bool ExecInPieces::put_aside(Backend& backend) noexcept {
  drop_joined(backend);
  return std::ranges::all_of(sequence_.pieces, [&](const auto& piece) { return piece->put_aside(backend); });
}

bool ExecInPieces::update(UpdateAttempt& attempt) try {
  // Another graph is more likely to alternate with this one than to be its next version. So for another graph
  // the pieces are only patched. If a patch is not enough, they go to the cache as they are.
  const bool may_edit = sequence_.graph_id == attempt.graph.id() || sequence_.graph_id == 0;
  std::size_t room = 0;
  for (const auto& piece : sequence_.pieces) room += piece->size() - piece->spares;
  if (!may_edit && attempt.may_instantiate == MayInstantiate::yes &&
      attempt.graph.nodes().size < room - room / 4) {
    throw Refusal{"the graph has another number of nodes or edges"};
  }
  UpdateReport report = attempt.tools.piece_editor.update(
      sequence_, attempt.graph, attempt.tasks, may_edit ? attempt.may_instantiate : MayInstantiate::no);
  if (!attempt.report.reason.empty()) report.reason = std::move(attempt.report.reason);
  attempt.report = std::move(report);
  drop_joined(attempt.tools.backend);
  return true;
} catch (Refusal& refusal) {
  attempt.note(refusal);
  return false;
}

std::unique_ptr<RunnableGraph> ExecInPieces::revive(UpdateAttempt& attempt, std::size_t /*candidates*/) {
  // The pieces that the update replaces go to the cache, and must not evict this exec.
  ExecCache& cache = attempt.tools.cache;
  std::unique_ptr<RunnableGraph> self = take_from(cache, *this);
  try {
    if (update(attempt)) return self;
  } catch (...) {
    cache.keep(std::move(self));
    throw;
  }
  cache.keep(std::move(self));
  return nullptr;
}

Fit ExecInPieces::fit(const Graph& graph) const noexcept {
  return sequence_.graph_id == graph.id() || sequence_.node_count == graph.nodes().size ? Fit::in_pieces
                                                                                        : Fit::impossible;
}

std::unique_ptr<RunnableGraph> ExecInPieces::take_successor(const Graph& graph) {
  // A caller who has asked for the whole instance may ask again after each patch. So the joined exec takes
  // over, unless the topology has changed.
  if (!runs_joined() || (sequence_.graph_id == graph.id() && graph.topology_changed_since(sequence_.version)))
    return nullptr;
  return std::move(joined_);
}

std::vector<Node> ExecInPieces::last_changed(const UpdateTools& tools, Route /*route*/) {
  return tools.piece_editor.last_changed(sequence_);
}

bool ExecInPieces::damaged() const noexcept {
  return std::ranges::any_of(sequence_.pieces, [](const auto& piece) { return piece->damaged; });
}

void ExecInPieces::forget_operands(Backend& backend) noexcept {
  drop_joined(backend);
  for (const auto& piece : sequence_.pieces) piece->program.resources_released = true;
}

LoweredProgram& ExecInPieces::whole() {
  const std::scoped_lock lock{joining_};
  if (!joined_) {
    auto joined = std::make_unique<WholeExec>();
    join(sequence_, joined->whole().program);
    joined_ = std::move(joined);
  }
  return joined_->whole();
}

const Instance* ExecInPieces::whole_instance(Backend& backend) {
  LoweredProgram& joined = whole();
  const std::scoped_lock lock{joining_};
  if (!joined.instance) {
    const Entered entered{backend};
    joined.instance = backend.instantiate(joined.program);
    joined.damaged = false;
  }
  return joined.instance.get();
}

void ExecInPieces::drop_joined(Backend& backend) noexcept {
  if (joined_) backend.retire(std::move(joined_));
}

}  // namespace cudag::detail
