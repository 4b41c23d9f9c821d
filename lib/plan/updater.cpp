#include "plan/updater.hpp"

#include <array>
#include <boost/container_hash/hash.hpp>

#include "order/numbered_graph.hpp"
#include "plan/flatten.hpp"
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

/// What one update carries from route to route.
struct Updater::Attempt {
  const Graph& graph;
  MayInstantiate may_instantiate;
  TaskBodies tasks;
  UpdateReport report;
  std::optional<std::size_t> key;

  /// The first reason is the one to report.
  void note(Refusal& refusal) {
    if (report.reason.empty()) report.reason = std::move(refusal.reason);
  }
};

Cutting cutting_for(const ExecOptions& options) {
  if (options.piece_size == 0)
    fail(Errc::bad_argument, "piece_size is 0: to keep the graph in one piece, ask for Reshaping::whole");
  // A kernel launches one exec.
  return {options.device_launch ? Reshaping::whole : options.reshaping, options.piece_size};
}

Updater::~Updater() {
  if (!backend_.idle()) retire_all();
}

void Updater::retire_all() noexcept {
  set_cache_size(0);
  stop_running();
}

[[gnu::hot]] UpdateReport Updater::update(const Graph& graph, MayInstantiate may_instantiate) {
  if (up_to_date(graph)) {
    witness_ = Witness::nobody;
    return {};
  }
  if (running_ && !running_->damaged && ArgumentPatch::is_enough(running_->program, graph)) {
    const Entered entered{backend_, Calls::set_arguments};
    const std::size_t calls_before = backend_.calls;
    const ArgumentPatch::Outcome outcome = arguments_.apply(running_->program, *running_->instance, graph);
    if (outcome == ArgumentPatch::Outcome::done) {
      const std::size_t changed = arguments_.last_count();
      witness_ = Witness::arguments;
      return {changed > 0 ? Route::patched : Route::unchanged, changed, backend_.calls - calls_before, {}};
    }
    running_->damaged = outcome == ArgumentPatch::Outcome::damaged;
  }
  return update_fully(graph, may_instantiate);
}

UpdateReport Updater::update_fully(const Graph& graph, MayInstantiate may_instantiate) {
  const Entered entered{backend_};
  cache_.release_pushed_out();
  // Who has asked for the whole exec may ask after each patch, so it stays for as long as the shape does.
  if (joined_ && joined_->instance &&
      (row_->graph_id != graph.id() || !graph.reshaped_since(row_->version))) {
    run(std::exchange(joined_, nullptr));
    witness_ = Witness::nobody;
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
  witness_ = row_ ? Witness::rows : report.route == Route::rebuilt ? Witness::program : Witness::patch;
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
  const bool cache_first = row_ ? row_->graph_id != graph.id() && row_->node_count != graph.nodes().size
                                : running_->program.bodies[0].source.graph_id != graph.id() &&
                                      fit(running_->program, graph) != Fit::exact;
  if (cache_first && revive(attempt, Fit::exact)) {
    report.reason = "the graph has another number of nodes or edges";
    return;
  }
  report.reason.clear();
  if (row_ ? update_row(*row_, attempt) : patch_running(attempt)) return;
  if ((cache_first || !revive(attempt, Fit::exact)) && !revive(attempt, Fit::possible) &&
      !revive_row(attempt) && !patch_joined(attempt))
    rebuild(attempt);
}

bool Updater::patch_running(Attempt& attempt) {
  running_->repaired(backend_);
  if (!prepare(*running_, attempt)) return false;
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
    attempt.note(refusal);
    return false;
  }
}

bool Updater::apply(Shape& shape, Attempt& attempt) {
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
  std::vector<Shape*> shapes = entries_of<Shape>(cache_);
  std::erase_if(shapes, [&](const Shape* shape) {
    return shape->damaged || fit(shape->program, attempt.graph) != wanted;
  });
  for (Shape* shape : shapes) {
    // The key costs a pass over the graph, which a single candidate does not repay.
    if ((shapes.size() > 1 && !has_key_of(*shape, attempt)) || !prepare(*shape, attempt)) continue;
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

/// `in_place` accepts what is a patch of the whole graph, even where only cuts that nobody asked for prevent
/// that.
bool Updater::patch_joined(Attempt& attempt) {
  if (!row_ || attempt.may_instantiate == MayInstantiate::yes || cutting_.reshaping != Reshaping::adaptive ||
      !row_->cuts_off_a_condition(attempt.graph)) {
    return false;
  }
  Shape& shape = *whole();
  const bool was_asked_for = shape.instance != nullptr;
  if (!was_asked_for) shape.instance = backend_.instantiate(shape.program);
  shape.repaired(backend_);
  if (!prepare(shape, attempt) || !apply(shape, attempt)) {
    if (!was_asked_for) drop_joined();
    return false;
  }
  attempt.report.route = Route::rebuilt;
  attempt.report.nodes_changed = shape.program.steps.size();
  run(std::exchange(joined_, nullptr));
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

void Updater::rebuild(Attempt& attempt) {
  if (make_row(attempt)) return;
  auto shape = std::make_unique<Shape>();
  flatten(attempt.graph, attempt.tasks, shape->program);
  if (attempt.may_instantiate == MayInstantiate::no) {
    fail(Errc::not_updatable, "cannot update in place: ", attempt.report.reason);
  }
  shape->instance = backend_.instantiate(shape->program);
  attempt.report.route = Route::rebuilt;
  attempt.report.nodes_changed = shape->program.steps.size();
  run(std::move(shape));
}

void Updater::run(std::unique_ptr<Shape> shape) noexcept {
  stop_running();
  running_ = std::move(shape);
  running_program_ = &running_->program;
}

void Updater::run(std::unique_ptr<Row> row) noexcept {
  stop_running();
  row_ = std::move(row);
}

void Updater::stop_running() noexcept {
  drop_joined();
  const std::size_t nodes = running_ ? running_->program.steps.size() : row_ ? row_->size() : 0;
  if (running_) keep_in(cache_, std::move(running_), nodes, backend_);
  if (row_) keep_in(cache_, std::move(row_), nodes, backend_);
}

void Updater::drop_joined() noexcept {
  if (joined_) backend_.retire(std::move(joined_));
}

void Updater::let_go() noexcept {
  drop_joined();
  if (running_ && !running_->put_aside(backend_)) backend_.retire(std::move(running_));
  if (row_ && !row_->put_aside(backend_)) backend_.retire(std::move(row_));
}

void Updater::forget_operands() noexcept {
  drop_joined();
  if (running_) running_->program.stripped = true;
  if (!row_) return;
  for (const auto& piece : row_->pieces) piece->program.stripped = true;
}

bool Updater::damaged() const noexcept { return row_ ? row_->damaged() : running_ && running_->damaged; }

std::span<const Program* const> Updater::programs() const noexcept {
  if (row_) return row_->programs;
  return {&running_program_, running_ ? 1U : 0U};
}

Shape* Updater::whole() const {
  if (!row_) return running_.get();
  const std::scoped_lock lock{joining_};
  if (!joined_) {
    auto shape = std::make_unique<Shape>();
    join(*row_, shape->program);
    joined_ = std::move(shape);
  }
  return joined_.get();
}

const Program* Updater::program() const { return empty() ? nullptr : &whole()->program; }

const Instance* Updater::instance() const {
  if (!row_) return running_ ? running_->instance.get() : nullptr;
  Shape& shape = *whole();
  const std::scoped_lock lock{joining_};
  if (!shape.instance) {
    const Entered entered{backend_};
    shape.instance = backend_.instantiate(shape.program);
    shape.damaged = false;
  }
  return shape.instance.get();
}

Shape* Updater::launched_whole() const noexcept {
  return joined_ && joined_->instance ? joined_.get() : running_.get();
}

void Updater::launch(const Stream& stream) {
  launch_what_runs(stream);
  cache_.release_pushed_out();
}

void Updater::launch_what_runs(const Stream& stream) {
  if (Shape* shape = launched_whole()) return backend_.launch(shape->repaired(backend_), stream);
  if (!row_ || row_->pieces.empty()) return backend_.launch(nullptr, stream);
  instances_.clear();
  for (const auto& piece : row_->pieces) instances_.push_back(piece->repaired(backend_));
  backend_.launch_row(instances_, stream);
}

void Updater::upload(const Stream& stream) {
  if (Shape* shape = launched_whole()) return backend_.upload(shape->repaired(backend_), stream);
  if (!row_ || row_->pieces.empty()) return backend_.upload(nullptr, stream);
  for (const auto& piece : row_->pieces) backend_.upload(piece->repaired(backend_), stream);
}

std::vector<Node> Updater::last_changed() const {
  if (witness_ == Witness::rows) return rows_.last_changed(*row_);
  std::vector<Node> nodes;
  if (witness_ == Witness::arguments) running_->program.append_nodes(arguments_.last_changed(), nodes);
  if (witness_ == Witness::patch)
    running_->program.append_nodes(patch_.last_changed(running_->program), nodes);
  if (witness_ == Witness::program) running_->program.append_all_nodes(nodes);
  return nodes;
}

}  // namespace detail
}  // namespace cudag
