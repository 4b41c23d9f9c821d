#include "exec/updater.hpp"

#include <algorithm>
#include <array>

#include "exec/exec_in_pieces.hpp"
#include "program/flatten.hpp"
#include "support/fail.hpp"

namespace cudag {

std::string_view to_string(Route route) noexcept {
  constexpr std::array names{"unchanged", "patched", "whole", "cached", "rebuilt", "partial", "direct"};
  return names.at(static_cast<std::size_t>(route));
}

namespace detail {

Cutting cutting_for(const ExecOptions& options) {
  if (options.piece_size == 0)
    fail(Errc::bad_argument, "piece_size is 0: to keep the graph in one piece, ask for Reshaping::whole");
  // A kernel can launch only one exec, so a graph that the device launches is never cut.
  return {options.device_launch ? Reshaping::whole : options.reshaping, options.piece_size};
}

Updater::~Updater() {
  if (!tools_.backend.idle()) retire_all();
}

[[gnu::hot]] UpdateReport Updater::update(const Graph& graph, MayInstantiate may_instantiate) {
  if (up_to_date(graph)) {
    change_source_ = ChangeSource::nobody;
    return {};
  }
  LoweredProgram* whole = contents_.whole;
  if (whole != nullptr && !whole->damaged && ArgumentPatch::is_enough(whole->program, graph)) {
    Backend& backend = tools_.backend;
    const Entered entered{backend, Calls::set_arguments};
    const std::size_t calls_before = backend.calls;
    const ArgumentPatch::Outcome outcome = arguments_.apply(whole->program, *whole->instance, graph);
    if (outcome == ArgumentPatch::Outcome::done) {
      const std::size_t changed = arguments_.last_count();
      change_source_ = ChangeSource::arguments;
      return {changed > 0 ? Route::patched : Route::unchanged, changed, backend.calls - calls_before, {}};
    }
    whole->damaged = outcome == ArgumentPatch::Outcome::damaged;
  }
  return update_fully(graph, may_instantiate);
}

UpdateReport Updater::update_fully(const Graph& graph, MayInstantiate may_instantiate) {
  Backend& backend = tools_.backend;
  const Entered entered{backend};
  tools_.cache.release_evicted();
  if (tasks_ != nullptr) tasks_->forget_expired();
  if (auto successor = running_ ? running_->take_successor(graph) : nullptr) {
    run(std::move(successor));
    change_source_ = ChangeSource::nobody;
  }
  UpdateAttempt attempt{tools_, graph, may_instantiate, TaskBodies{backend, programs(), tasks_}, {}, {}};
  const std::size_t calls_before = backend.calls;
  try {
    take_route(attempt);
  } catch (...) {
    tools_.patch.abandon();
    throw;
  }
  UpdateReport& report = attempt.report;
  report.driver_calls = backend.calls - calls_before;
  tools_.cache.count(report.route);
  change_source_ = ChangeSource::running;
  last_route_ = report.route;
  return std::move(report);
}

void Updater::take_route(UpdateAttempt& attempt) {
  UpdateReport& report = attempt.report;
  if (empty()) {
    report.reason = "the exec was empty";
    return rebuild(attempt);
  }
  // For another graph, a cached exec of exactly its size is likelier to match than the running one, and runs
  // faster than the running one would with some nodes disabled.
  const bool cache_first = !running_->is_likely_to_match(attempt.graph);
  if (cache_first && revive(attempt, Fit::exact)) {
    report.reason = "the graph has another number of nodes or edges";
    return;
  }
  report.reason.clear();
  if (running_->update(attempt)) return;
  if (!cache_first && revive(attempt, Fit::exact)) return;
  if (!revive(attempt, Fit::possible) && !revive(attempt, Fit::in_pieces)) rebuild(attempt);
}

bool Updater::revive(UpdateAttempt& attempt, Fit wanted) {
  std::vector<RunnableGraph*> candidates = entries_of<RunnableGraph>(tools_.cache);
  std::erase_if(candidates, [&](const RunnableGraph* cached) {
    return cached->fit(attempt.graph) != wanted || cached->damaged();
  });
  for (RunnableGraph* cached : candidates) {
    if (auto revived = cached->revive(attempt, candidates.size())) {
      attempt.report.route = std::max(attempt.report.route, Route::cached);
      run(std::move(revived));
      return true;
    }
  }
  return false;
}

bool Updater::wants_pieces(const UpdateAttempt& attempt) const noexcept {
  const Graph& graph = attempt.graph;
  if (graph.nodes().size == 0 || attempt.may_instantiate == MayInstantiate::no) return false;
  if (cutting_.reshaping != Reshaping::adaptive) return cutting_.reshaping == Reshaping::expected;
  const bool was_edited = std::ranges::any_of(
      programs(), [&](const Program* program) { return program->bodies[0].source.graph_id == graph.id(); });
  return was_edited && graph.total_size() >= cutting_.piece_size / 4;
}

void Updater::rebuild(UpdateAttempt& attempt) {
  if (wants_pieces(attempt)) {
    auto in_pieces = std::make_unique<ExecInPieces>();
    if (in_pieces->update(attempt)) return run(std::move(in_pieces));
  }
  auto exec = std::make_unique<WholeExec>();
  LoweredProgram& lowered = exec->whole();
  flatten(attempt.graph, attempt.tasks, lowered.program);
  if (attempt.may_instantiate == MayInstantiate::no) {
    fail(Errc::not_updatable, "cannot update in place: ", attempt.report.reason);
  }
  lowered.instance = tools_.backend.instantiate(lowered.program);
  attempt.report.route = Route::rebuilt;
  attempt.report.nodes_changed = exec->node_count();
  run(std::move(exec));
}

void Updater::run(std::unique_ptr<RunnableGraph> next) noexcept {
  if (running_) keep_in(tools_.cache, std::move(running_), tools_.backend);
  running_ = std::move(next);
  contents_ = running_ ? running_->contents() : RunnableGraph::Contents{};
}

void Updater::launch(const Stream& stream) {
  running_ ? running_->launch(tools_.backend, stream) : tools_.backend.launch(nullptr, stream);
  tools_.cache.release_evicted();
}

void Updater::upload(const Stream& stream) {
  running_ ? running_->upload(tools_.backend, stream) : tools_.backend.upload(nullptr, stream);
}

void Updater::forget_operands() noexcept {
  if (running_) running_->forget_operands(tools_.backend);
}

void Updater::release_resources() noexcept {
  if (!running_ || running_->put_aside(tools_.backend)) return;
  tools_.backend.retire(std::move(running_));
  contents_ = {};
}

void Updater::retire_all() noexcept {
  set_cache_size(0);
  run(nullptr);
}

std::vector<Node> Updater::last_changed() const {
  if (change_source_ == ChangeSource::running) return running_->last_changed(tools_, last_route_);
  std::vector<Node> nodes;
  if (change_source_ == ChangeSource::arguments)
    contents_.whole->program.append_nodes(arguments_.last_changed(), nodes);
  return nodes;
}

}  // namespace detail
}  // namespace cudag
