#include "record/step_exec_cache.hpp"

#include "kinds/fields.hpp"
#include "memory/memory.hpp"
#include "order/uses.hpp"
#include "program/op_hash.hpp"
#include "record/alignment.hpp"
#include "support/checked.hpp"

namespace cudag::detail {
namespace {

/// Hashes that only serve as hints are forgotten when there are so many.
constexpr std::size_t most_hints = 4096;

/// Whether a few calls more or fewer might turn one into the other.
bool is_near(const Outline& a, const Outline& b) {
  return std::max(a.size, b.size) - std::min(a.size, b.size) <= most_spliced && a != b;
}

bool takes_objects(const Op& task) noexcept {
  return std::ranges::any_of(task.bindings, [](const Binding& binding) {
    return binding.form == Binding::Form::object && !is_setting(binding);
  });
}

}  // namespace

void add_to(UpdateReport& report, UpdateReport more) noexcept {
  const auto cost = [](Route route) {
    return route == Route::partial ? std::pair{Route::cached, 1} : std::pair{route, 0};
  };
  report.nodes_changed += more.nodes_changed;
  report.driver_calls += more.driver_calls;
  if (cost(more.route) <= cost(report.route)) return;
  report.route = more.route;
  report.reason = std::move(more.reason);
}

std::size_t StepExec::nodes() const noexcept {
  if (!updater) return captured_nodes;
  std::size_t count = 0;
  for (const Program* program : updater->programs()) count += program->nodes.size();
  return count;
}

StepExecCache::StepExecCache(Backend& backend, Location location, const RecorderOptions& options)
    : backend_{backend},
      location_{location},
      options_{options},
      cutting_{cutting_for({.reshaping = options.reshaping, .piece_size = options.piece_size})},
      cache_{backend, bound()} {}

template <class Wanted>
StepExec* StepExecCache::find(std::size_t ordinal, const Wanted& wanted) const {
  const auto fits = [&](StepExec& known) { return known.ordinal == ordinal && wanted(known); };
  if (ordinal < in_use_.size()) {
    for (const std::unique_ptr<StepExec>& known : in_use_[ordinal]) {
      if (wanted(*known)) return known.get();
    }
  }
  return cache_.find(fits);
}

StepExec& StepExecCache::add(std::size_t ordinal) {
  if (ordinal >= in_use_.size()) in_use_.resize(ordinal + 1);
  StepExec& known = *in_use_[ordinal].emplace_back(std::make_unique<StepExec>());
  known.ordinal = ordinal;
  return known;
}

StepExec& StepExecCache::use(StepExec& known) {
  if (known.round == round_) return known;
  if (known.ordinal >= in_use_.size()) in_use_.resize(known.ordinal + 1);
  auto& in_use = in_use_[known.ordinal];
  in_use.reserve(in_use.size() + 1);
  if (auto cached = cache_.take(known)) in_use.push_back(std::move(cached));
  known.draft = false;
  return known;
}

CacheBound StepExecCache::bound() const noexcept {
  constexpr CacheBound usual{.shapes = 8, .nodes = 65'536};
  const std::size_t shapes = options_.cache_size.value_or(usual.shapes);
  return {std::min(shapes, SIZE_MAX / most_parts_) * most_parts_, options_.cache_size ? 0 : usual.nodes};
}

CallGraphPtr StepExecCache::expected(std::size_t ordinal) const noexcept {
  const StepExec* last = find(ordinal, [](const StepExec& known) { return known.updater.has_value(); });
  if (last == nullptr) return nullptr;
  // A wrong guess costs more than none, since only the last model is in the processor's cache.
  if (!last->next_again) return last->model;
  const StepExec* next =
      find(ordinal, [&](const StepExec& known) { return known.id == last->next && known.model; });
  return (next != nullptr ? next : last)->model;
}

Rebinding StepExecCache::rebinding() const noexcept {
  return location_.is_device() && !options_.checked ? Rebinding::is_bytes : Rebinding::is_checked;
}

UpdateReport StepExecCache::update(StepPart& part, std::size_t ordinal) {
  UpdateReport report =
      part.form == StepPart::Form::calls ? update_calls(part, ordinal) : update_captured(part, ordinal);
  if (report.route < Route::cached && part.known->round != round_) {
    report.route = Route::cached;
    report.reason = "the step has another shape than the last";
  }
  return report;
}

void StepExecCache::hash_work(const CallLog& calls) {
  variant_.work = calls.subjects();
  variant_.shape = 0;
  variant_.tasks.clear();
  if (!calls.has_tasks()) return;
  Bytes scratch;
  std::size_t room = 0;
  bool objects = false;
  calls.for_each([&](std::uint32_t position, const Work& call) {
    const Op& op = *call.op;
    if (op.kind != NodeKind::task) return;
    Work work = call;
    if (op.symbolic()) {
      blaming([&] { return node_label({}, op, position); },
              [&] { resolve_fields(op_of(call), WithoutExec{}, scratch); });
      work.fields = scratch.data();
    }
    variant_.tasks.push_back({hash_of_task(work), 0});
    variant_.work = mixed(variant_.work, variant_.tasks.back().call);
    room += options_of(op).remember;
    objects = objects || takes_objects(op);
  });
  tasks_.make_room_for(room);
  if (objects) check_tasks_with_objects(calls);
}

/// The hash of a task leaves out its objects, so one that seems known may capture what must be refused.
void StepExecCache::check_tasks_with_objects(const CallLog& calls) {
  const Entered entered{backend_};
  const CallGraphPtr& base = calls.base();
  calls.for_each([&](std::uint32_t position, const Work& call) {
    const bool has_run = base && position < base->size() && call.fields == (*base)[position].fields.data();
    if (!has_run && call.op->kind == NodeKind::task && takes_objects(*call.op)) shape_of_task(position, call);
  });
}

std::uint64_t StepExecCache::shape_of_task(std::uint32_t position, const Work& call) {
  const Op op = op_of(call);
  return blaming([&] { return node_label({}, op, position); },
                 [&] {
                   const RememberedTasks::Capture capture = tasks_.of(op, Op::inherited_device, backend_);
                   if (capture.work->captured_allocations.empty()) return capture.shape;
                   fail(Errc::unsupported,
                        "it leaves memory allocated, and a task's allocations do not keep ",
                        "their addresses: use capture");
                 });
}

void StepExecCache::hash_shape(const CallLog& calls, const StepExec* like) {
  if (!calls.has_tasks()) return;
  const Entered entered{backend_};
  std::size_t i = 0;
  calls.for_each([&](std::uint32_t position, const Work& call) {
    if (call.op->kind != NodeKind::task) return;
    Variant::Task& task = variant_.tasks[i];
    if (like != nullptr && i < like->variant.tasks.size() && like->variant.tasks[i].call == task.call) {
      task.shape = like->variant.tasks[i].shape;
    } else {
      task.shape = shape_of_task(position, call);
    }
    variant_.shape = mixed(variant_.shape, task.shape);
    ++i;
  });
}

/// Giving a node another kernel costs the driver several times as much as new arguments. So while the cache
/// has room, work that comes back gets an exec of its own.
bool StepExecCache::deserves_own_exec(CallLog& calls, const StepExec& other) {
  constexpr std::size_t fewest_calls = 16;
  if (work_seen_.size() >= most_hints) work_seen_.clear();
  work_seen_.insert(other.variant.work);
  if (!work_seen_.contains(variant_.work) || !cache_.has_room_for(other.nodes()) || !other.model)
    return false;
  if (other.model != calls.base()) calls.rebase(other.model);
  return calls.fits_base() && calls.other_work() >= fewest_calls;
}

void StepExecCache::renew(StepExec& known) noexcept {
  known.updater.emplace(backend_, 0, &tasks_, Cutting{known.reshaping, cutting_.piece_size});
}

StepExec& StepExecCache::add_calls(const Outline& outline, std::vector<CallEdge> by_data, std::size_t ordinal,
                                   Reshaping reshaping) {
  Outline copy = outline;
  StepExec& known = add(ordinal);
  known.outline = std::move(copy);
  known.by_data = std::move(by_data);
  known.reshaping = reshaping;
  known.draft = reshaping != Reshaping::whole;
  renew(known);
  return known;
}

/// Whether a draft had this outline, and so lately that an exec of it would last until its next turn.
bool StepExecCache::was_edited_away(const Outline& outline) const {
  const auto found = edited_away_.find(outline.hash);
  return found != edited_away_.end() &&
         (cache_.has_room_for(outline.size) || edits_ - found->second < cache_.bound().shapes);
}

Unsplice StepExecCache::reshape(StepExec& known, Unsplice to) try {
  known.listed = false;
  to.splice =
      known.model->splice(std::move(to.splice), options_.order_by_data ? to.by_data : to.outline.edges);
  std::swap(known.outline, to.outline);
  std::swap(known.by_data, to.by_data);
  return to;
} catch (...) {
  known.model.reset();
  renew(known);
  throw;
}

bool StepExecCache::edit_draft(StepExec& draft, StepPart& part, std::vector<CallEdge>& by_data) {
  std::optional<Splice> splice = part.calls.rebase_by_splice(draft.model);
  if (!splice) return false;
  if (edited_away_.size() >= most_hints) edited_away_.clear();
  edited_away_[draft.outline.hash] = ++edits_;
  use(draft).draft = true;
  part.unsplice = reshape(draft, {*std::move(splice), part.calls.outline(), std::move(by_data)});
  return true;
}

/// Editing an exec is much cheaper than making one, and loses its shape. So shapes that are new take turns in
/// a draft, and one that comes back gets an exec to keep.
StepExec& StepExecCache::for_new_shape(StepPart& part, std::vector<CallEdge> by_data, std::size_t ordinal) {
  const Outline& outline = part.calls.outline();
  const bool expected = cutting_.reshaping == Reshaping::expected;
  if (cutting_.reshaping == Reshaping::whole || (!expected && outline.size < cutting_.piece_size / 4) ||
      was_edited_away(outline))
    return add_calls(outline, std::move(by_data), ordinal, Reshaping::whole);
  StepExec* draft = find(ordinal, [&](const StepExec& known) {
    return known.draft && known.model && is_near(known.outline, outline);
  });
  if (draft != nullptr && edit_draft(*draft, part, by_data)) return *draft;
  const bool edits_come = expected || find(ordinal, [&](const StepExec& known) {
                                        return known.updater && is_near(known.outline, outline);
                                      }) != nullptr;
  return add_calls(outline, std::move(by_data), ordinal, edits_come ? Reshaping::expected : Reshaping::whole);
}

StepExec& StepExecCache::choose(StepPart& part, std::size_t ordinal) {
  CallLog& calls = part.calls;
  const auto has_outline = [&](const StepExec& known) {
    return known.updater && known.outline == calls.outline();
  };
  StepExec* expected = find(ordinal, [&](const StepExec& known) {
    return known.model && known.model == calls.base() && has_outline(known);
  });
  std::vector<CallEdge> new_edges;
  const bool same_edges =
      !options_.order_by_data || (expected != nullptr && calls.fits_base() && calls.keeps_accesses());
  if (!same_edges) new_edges = calls.edges_by_data();
  const std::vector<CallEdge>& by_data = same_edges && expected != nullptr ? expected->by_data : new_edges;
  const auto fits = [&](const StepExec& known) { return has_outline(known) && known.by_data == by_data; };

  hash_work(calls);
  StepExec* known = same_edges && expected != nullptr && expected->variant.work == variant_.work
                        ? expected
                        : find(ordinal, [&](const StepExec& other) {
                            return other.variant.work == variant_.work && fits(other);
                          });
  if (known != nullptr) return use(*known);

  hash_shape(calls, expected);
  known = find(ordinal,
               [&](const StepExec& other) { return other.variant.shape == variant_.shape && fits(other); });
  if (known == nullptr) {
    known = &for_new_shape(part, by_data, ordinal);
  } else {
    known = deserves_own_exec(calls, *known) ? &add_calls(calls.outline(), by_data, ordinal, Reshaping::whole)
                                             : &use(*known);
  }
  std::swap(known->variant, variant_);
  return *known;
}

UpdateReport StepExecCache::update_calls(StepPart& part, std::size_t ordinal) {
  CallLog& calls = part.calls;
  StepExec* last = find(ordinal, [](const StepExec& known) { return known.updater.has_value(); });
  StepExec& known = choose(part, ordinal);
  if (last != nullptr) last->next_again = std::exchange(last->next, known.id) == known.id;
  if (known.model && known.model != calls.base()) calls.rebase(known.model);
  if (known.model && calls.fits_base()) {
    calls.exchange(rebinding());
  } else {
    CallGraphPtr model = calls.describe(options_.order_by_data ? known.by_data : calls.outline().edges);
    part.displaced = std::exchange(known.model, std::move(model));
    known.listed = false;
  }
  part.known = &known;
  const bool is_new = known.updater->empty();
  UpdateReport report = known.updater->update(known.model->graph(), MayInstantiate::yes);
  if (is_new) report.reason = "the cache has no exec for this step";
  if (location_.is_device() && calls.may_have_operands()) {
    check_operands(known, report);
  } else {
    known.operands = {};
  }
  return report;
}

void StepExecCache::check_operands(StepExec& known, UpdateReport& report) try {
  Updater& updater = *known.updater;
  if (!std::exchange(known.listed, true) || report.route >= Route::cached)
    known.operands.list(updater.programs());
  if (!known.operands.any_replaced(updater.programs())) return;
  updater.forget_operands();
  known.model->touch();
  UpdateReport again = updater.update(known.model->graph(), MayInstantiate::yes);
  again.route = std::max(again.route, Route::patched);
  again.nodes_changed = 0;
  if (again.route >= Route::cached) check_operands(known, again);
  add_to(report, std::move(again));
} catch (...) {
  renew(known);
  throw;
}

UpdateReport StepExecCache::update_captured(StepPart& part, std::size_t ordinal) {
  const Entered entered{backend_};
  const CaptureSummary& summary = part.captured.summary;
  CUgraph graph = part.captured.owner->graph.get();
  UpdateReport report{Route::whole, summary.nodes.size(), 0, {}};
  const auto fits = [&](const StepExec& known) {
    return known.whole && known.captured_outline == summary.outline;
  };
  part.known = find(ordinal, [&](StepExec& known) {
    if (!fits(known) || summary.obstacle != nullptr) return false;
    ++report.driver_calls;
    return known.whole->update(graph);
  });
  if (part.known != nullptr) {
    use(*part.known).arguments = part.captured.owner->copies;
    return report;
  }

  report.route = Route::rebuilt;
  report.reason = report.driver_calls++ > 0 ? "the driver refused to update the captured work"
                                            : "the cache has no exec for this step";
  if (summary.obstacle != nullptr) report.reason = summary.obstacle;
  CapturedExec exec{graph, location_.device().ordinal()};
  std::vector<std::uint32_t> outline = summary.outline;
  part.known = summary.obstacle == nullptr ? nullptr : find(ordinal, fits);
  part.known = part.known == nullptr ? &add(ordinal) : &use(*part.known);
  part.known->captured_nodes = summary.nodes.size();
  part.known->whole = std::move(exec);
  part.known->arguments = part.captured.owner->copies;
  part.known->captured_outline = std::move(outline);
  return report;
}

void StepExecCache::undo(StepPart& part) noexcept {
  StepExec* known = std::exchange(part.known, nullptr);
  if (known == nullptr || part.form != StepPart::Form::calls) return;
  if (part.displaced) {
    known->model = *std::exchange(part.displaced, std::nullopt);
    known->listed = false;
  } else {
    part.calls.exchange(rebinding());
  }
  try {
    if (part.unsplice) reshape(*known, *std::exchange(part.unsplice, std::nullopt));
  } catch (...) {  // NOLINT(bugprone-empty-catch): it has been emptied.
  }
  if (!known->model || known->updater->damaged()) renew(*known);
}

void StepExecCache::instantiate_anew() noexcept {
  const auto empty = [this](StepExec& known) {
    if (known.updater) renew(known);
  };
  for (const auto& in_use : in_use_) {
    for (const std::unique_ptr<StepExec>& known : in_use) empty(*known);
  }
  std::ranges::for_each(cache_.entries(), empty);
}

void StepExecCache::settle(std::span<const StepPart> last_step) noexcept {
  ++round_;
  tasks_.forget_expired();
  std::size_t parts = 0;
  for (const StepPart& part : last_step) {
    if (part.known == nullptr) continue;
    part.known->round = round_;
    ++parts;
  }
  if (parts > most_parts_) {
    most_parts_ = parts;
    cache_.set_bound(bound());
  }
  for (auto& in_use : in_use_) {
    for (std::unique_ptr<StepExec>& known : in_use) {
      if (known->round != round_) put_aside(std::move(known));
    }
    std::erase(in_use, nullptr);
  }
  while (!in_use_.empty() && in_use_.back().empty()) in_use_.pop_back();
}

void StepExecCache::put_aside(std::unique_ptr<StepExec> known) noexcept {
  if (known->model && known->model->owns_resources()) {
    known->updater->let_go();
    known->model.reset();
  }
  const std::size_t nodes = known->nodes();
  nodes == 0 || known->arguments ? cache_.drop(std::move(known)) : cache_.keep(std::move(known), nodes);
}

}  // namespace cudag::detail
