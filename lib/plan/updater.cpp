#include "plan/updater.hpp"

#include <array>
#include <boost/container_hash/hash.hpp>
#include <numeric>

#include "order/numbered_graph.hpp"
#include "plan/flatten.hpp"
#include "support/fail.hpp"

namespace cudag {

std::string_view to_string(Route route) noexcept {
  constexpr std::array names{"unchanged", "patched", "whole", "cached", "rebuilt"};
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
    const std::size_t hash = boost::hash_value(std::pair{kind_of(vertex), depths[vertex]});
    key += hash * hash;
  }
  return key;
}

}  // namespace

/// What one update carries from route to route.
struct Updater::Attempt {
  const Graph& graph;
  MayInstantiate may_instantiate;
  TaskBodies tasks;
  UpdateReport report;
  std::optional<std::size_t> key;
};

Updater::~Updater() {
  if (!backend_.idle()) retire_all();
}

void Updater::retire_all() noexcept {
  set_cache_size(0);
  if (running_) backend_.retire(std::move(running_));
}

[[gnu::hot]] UpdateReport Updater::update(const Graph& graph, MayInstantiate may_instantiate) {
  if (up_to_date(graph)) {
    last_route_ = Route::unchanged;
    return {};
  }
  if (running_ && !running_->damaged && ArgumentPatch::is_enough(running_->program, graph)) {
    const Entered entered{backend_, Calls::set_arguments};
    const std::size_t calls_before = backend_.calls;
    const ArgumentPatch::Outcome outcome = arguments_.apply(running_->program, *running_->instance, graph);
    if (outcome == ArgumentPatch::Outcome::done) {
      const std::size_t changed = arguments_.last_count();
      last_only_arguments_ = true;
      last_route_ = changed > 0 ? Route::patched : Route::unchanged;
      return {last_route_, changed, backend_.calls - calls_before, {}};
    }
    running_->damaged = outcome == ArgumentPatch::Outcome::damaged;
  }
  return update_fully(graph, may_instantiate);
}

UpdateReport Updater::update_fully(const Graph& graph, MayInstantiate may_instantiate) {
  const Entered entered{backend_};
  Attempt attempt{graph, may_instantiate, {backend_, program(), remembered_}, {}, {}};
  const std::size_t calls_before = backend_.calls;
  try {
    UpdateReport report = take_route(attempt);
    report.driver_calls = backend_.calls - calls_before;
    cache_.count(report.route);
    last_route_ = report.route;
    last_only_arguments_ = false;
    return report;
  } catch (...) {
    patch_.abandon();
    throw;
  }
}

UpdateReport Updater::take_route(Attempt& attempt) {
  UpdateReport& report = attempt.report;
  if (repaired() == nullptr) {
    report.reason = "the exec was empty";
    rebuild(attempt);
    return std::move(report);
  }
  // For another graph, a cached shape of just its size is likelier to match than the running one, and
  // runs faster than that one would with nodes disabled.
  const bool cache_first = running_->program.bodies[0].source.graph_id != attempt.graph.id() &&
                           fit(running_->program, attempt.graph) != Fit::exact;
  if (cache_first && revive(attempt, Fit::exact)) {
    report.reason = "the graph has another number of nodes or edges";
    return std::move(report);
  }
  report.reason.clear();
  if (prepare(*running_, attempt)) {
    if (attempt.may_instantiate == MayInstantiate::yes && too_many_removed()) {
      report.reason = "more than a quarter of the nodes had been removed, so they are dropped";
      patch_.abandon();
    } else if (apply(*running_, attempt)) {
      return std::move(report);
    }
  }
  if ((cache_first || !revive(attempt, Fit::exact)) && !revive(attempt, Fit::possible)) rebuild(attempt);
  return std::move(report);
}

Updater::Fit Updater::fit(const Program& program, const Graph& graph) noexcept {
  const Dag& dag = program.bodies[0].dag;
  const std::size_t nodes = graph.nodes().size;
  if (nodes > dag.size() || nodes + program.removed_count < dag.size()) return Fit::impossible;
  return nodes == dag.size() && graph.topology().all().size == dag.links.size() ? Fit::exact : Fit::possible;
}

bool Updater::has_key_of(Shape& shape, Attempt& attempt) {
  const Program& program = shape.program;
  // Removed steps still count in the key, and the graph may or may not have them again.
  if (program.removed_count > 0) return true;
  if (!shape.key)
    shape.key = shape_key(program.bodies[0].dag, [&](StepIndex step) { return program.steps[step].op.kind; });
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
         removed > running_->program.steps.size() / 4;
}

bool Updater::prepare(Shape& shape, Attempt& attempt) {
  try {
    patch_.prepare(shape.program, *shape.instance, attempt.graph, attempt.tasks,
                   attempt.may_instantiate == MayInstantiate::yes ? Patience::bounded : Patience::unbounded);
    return true;
  } catch (Refusal& refusal) {
    patch_.abandon();
    if (attempt.report.reason.empty()) attempt.report.reason = std::move(refusal.reason);
    return false;
  }
}

bool Updater::apply(Shape& shape, Attempt& attempt) {
  try {
    patch_.apply();
  } catch (Refusal& refusal) {
    shape.damaged = !patch_.undo();
    patch_.abandon();
    if (attempt.report.reason.empty()) attempt.report.reason = std::move(refusal.reason);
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
  const auto fits = [&](const Shape& shape) {
    return !shape.damaged && fit(shape.program, attempt.graph) == wanted;
  };
  // The key costs a pass over the graph, which a single candidate does not repay.
  const bool several = std::ranges::count_if(cache_.entries(), fits) > 1;
  for (Shape& shape : cache_.entries()) {
    if (!fits(shape) || (several && !has_key_of(shape, attempt)) || !prepare(shape, attempt)) continue;
    if (patch_.nodes_removed() > 0) {
      patch_.abandon();
    } else if (apply(shape, attempt)) {
      replace_running(cache_.take(shape));
      attempt.report.route = Route::cached;
      return true;
    }
  }
  return false;
}

void Updater::rebuild(Attempt& attempt) {
  auto shape = std::make_unique<Shape>();
  flatten(attempt.graph, attempt.tasks, shape->program);
  if (attempt.may_instantiate == MayInstantiate::no) {
    fail(Errc::not_updatable, "cannot update in place: ", attempt.report.reason);
  }
  shape->instance = backend_.instantiate(shape->program);
  attempt.report.route = Route::rebuilt;
  attempt.report.nodes_changed = shape->program.steps.size();
  replace_running(std::move(shape));
}

bool Updater::put_aside(Shape& shape) noexcept try {
  if (shape.damaged) return false;
  shape.instance->suspend();
  backend_.retire(strip(shape.program));
  return true;
} catch (...) {
  return false;  // Keeping a shape is optional.
}

void Updater::replace_running(std::unique_ptr<Shape> shape) noexcept {
  std::swap(running_, shape);
  if (!shape) return;
  if (cache_.bound().shapes == 0 || !put_aside(*shape)) return cache_.drop(std::move(shape));
  const std::size_t nodes = shape->program.steps.size();
  cache_.keep(std::move(shape), nodes);
}

void Updater::let_go() noexcept {
  if (running_ && !put_aside(*running_)) backend_.retire(std::move(running_));
}

Instance* Updater::repaired() {
  if (!running_) return nullptr;
  if (running_->damaged) {
    auto old = std::make_unique<Shape>();
    old->instance = std::exchange(running_->instance, backend_.instantiate(running_->program));
    running_->program.params.forget_targets();
    running_->damaged = false;
    backend_.retire(std::move(old));
  }
  return running_->instance.get();
}

std::vector<StepIndex> Updater::last_changed() const {
  if (last_route_ == Route::unchanged) return {};
  if (last_only_arguments_) return arguments_.last_changed();
  if (last_route_ != Route::rebuilt) return patch_.last_changed(running_->program);
  std::vector<StepIndex> all(running_->program.steps.size());
  std::iota(all.begin(), all.end(), 0U);
  return all;
}

}  // namespace detail
}  // namespace cudag
