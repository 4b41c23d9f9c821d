#include "record/step_exec_cache.hpp"

#include "kinds/fields.hpp"
#include "memory/memory.hpp"
#include "order/uses.hpp"
#include "program/op_hash.hpp"
#include "record/alignment.hpp"
#include "support/checked.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

/// Whether a few calls more or fewer might turn one into the other.
bool is_near(const Outline& a, const Outline& b) {
  return std::max(a.size, b.size) - std::min(a.size, b.size) <= threshold::most_spliced && a != b;
}

bool takes_objects(const Op& task) noexcept {
  return std::ranges::any_of(task.bindings, [](const Binding& binding) {
    return binding.form == Binding::Form::object && !is_setting(binding);
  });
}

}  // namespace

void add_to(UpdateReport& report, UpdateReport more) noexcept {
  const auto cost = [](Route route) {
    if (route == Route::direct) return std::pair{Route::cached, 1};
    return route == Route::partial ? std::pair{Route::cached, 2} : std::pair{route, 0};
  };
  report.nodes_changed += more.nodes_changed;
  report.driver_calls += more.driver_calls;
  if (cost(more.route) <= cost(report.route)) return;
  report.route = more.route;
  report.reason = std::move(more.reason);
}

StepExecCache::StepExecCache(Backend& backend, Location location, const RecorderOptions& options)
    : backend_{backend},
      location_{location},
      options_{options},
      cutting_{cutting_for({.reshaping = options.reshaping, .piece_size = options.piece_size})},
      cache_{backend, bound()} {}

template <class Entry, class Wanted>
Entry* StepExecCache::find(std::size_t ordinal, const Wanted& wanted) const {
  const auto fits = [&](StepExec& exec) {
    return exec.form == Entry::own_form && wanted(static_cast<Entry&>(exec));
  };
  if (ordinal < in_use_.size()) {
    for (const std::unique_ptr<StepExec>& exec : in_use_[ordinal]) {
      if (fits(*exec)) return static_cast<Entry*>(exec.get());
    }
  }
  return static_cast<Entry*>(
      cache_.find([&](StepExec& exec) { return exec.ordinal == ordinal && fits(exec); }));
}

CallsExec* StepExecCache::last_calls(std::size_t ordinal) const noexcept {
  return find(ordinal, [](const CallsExec&) { return true; });
}

template <class Entry, class... Arguments>
Entry& StepExecCache::add(std::size_t ordinal, const Arguments&... arguments) {
  auto exec = std::make_unique<Entry>(ordinal, arguments...);
  if (ordinal >= in_use_.size()) in_use_.resize(ordinal + 1);
  return static_cast<Entry&>(*in_use_[ordinal].emplace_back(std::move(exec)));
}

void StepExecCache::take_into_use(StepExec& exec) {
  if (exec.round == round_) return;
  if (exec.ordinal >= in_use_.size()) in_use_.resize(exec.ordinal + 1);
  auto& in_use = in_use_[exec.ordinal];
  in_use.reserve(in_use.size() + 1);
  if (auto cached = cache_.take(exec)) in_use.push_back(std::move(cached));
}

CallsExec& StepExecCache::use(CallsExec& exec) {
  if (exec.round == round_) return exec;
  take_into_use(exec);
  exec.draft = false;  // The exec's topology has recurred.
  return exec;
}

CacheBound StepExecCache::bound() const noexcept {
  const std::size_t topologies = options_.cache_size.value_or(threshold::recorder_topologies);
  return {std::min(topologies, SIZE_MAX / most_parts_) * most_parts_,
          options_.cache_size ? 0 : threshold::recorder_nodes,
          options_.cache_bytes / threshold::bytes_per_node - others_nodes_};
}

void StepExecCache::leave_room(std::size_t nodes) noexcept {
  others_nodes_ = nodes;
  cache_.set_bound(bound());
}

CallGraphPtr StepExecCache::expected(std::size_t ordinal) const noexcept {
  const CallsExec* last = last_calls(ordinal);
  if (last == nullptr) return nullptr;
  // A wrong guess costs more than none, since only the last model is in the processor's cache.
  if (!last->next_again) return last->model;
  const CallsExec* next =
      find(ordinal, [&](const CallsExec& exec) { return exec.id == last->next && exec.model; });
  return (next != nullptr ? next : last)->model;
}

Rebinding StepExecCache::rebinding() const noexcept {
  return location_.is_device() && !options_.checked ? Rebinding::is_bytes : Rebinding::is_checked;
}

UpdateReport StepExecCache::update(StepPart& part, std::size_t ordinal) {
  UpdateReport report =
      part.form == StepPart::Form::calls ? update_calls(part, ordinal) : update_captured(part, ordinal);
  if (report.route < Route::cached && part.exec->round != round_) {
    report.route = Route::cached;
    report.reason = "the step has another topology than the last";
  }
  return report;
}

void StepExecCache::hash_work(const CallLog& calls) {
  variant_.work = calls.subjects();
  variant_.topology = 0;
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
    variant_.tasks.push_back({mixed(hash_of_task(work), address(op.subject.get())), 0});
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
    if (!has_run && call.op->kind == NodeKind::task && takes_objects(*call.op))
      topology_of_task(position, call);
  });
}

std::uint64_t StepExecCache::topology_of_task(std::uint32_t position, const Work& call) {
  const Op op = op_of(call);
  return blaming([&] { return node_label({}, op, position); },
                 [&] {
                   const TaskCache::Capture capture = tasks_.of(op, Op::inherited_device, backend_);
                   if (capture.work->captured_allocations.empty()) return capture.topology;
                   fail(Errc::unsupported,
                        "it leaves memory allocated, and a task's allocations do not keep ",
                        "their addresses: use capture");
                 });
}

void StepExecCache::hash_topology(const CallLog& calls, const CallsExec* like) {
  if (!calls.has_tasks()) return;
  const Entered entered{backend_};
  std::size_t i = 0;
  calls.for_each([&](std::uint32_t position, const Work& call) {
    if (call.op->kind != NodeKind::task) return;
    Variant::Task& task = variant_.tasks[i];
    if (like != nullptr && i < like->variant.tasks.size() && like->variant.tasks[i].call == task.call) {
      task.topology = like->variant.tasks[i].topology;
    } else {
      task.topology = topology_of_task(position, call);
    }
    variant_.topology = mixed(variant_.topology, task.topology);
    ++i;
  });
}

/// Giving a node another kernel costs the driver several times as much as new arguments. So while the cache
/// has room, work that comes back gets an exec of its own.
bool StepExecCache::deserves_own_exec(CallLog& calls, const CallsExec& other) {
  if (work_seen_.size() >= threshold::most_hints) work_seen_.clear();
  work_seen_.insert(other.variant.work);
  if (!work_seen_.contains(variant_.work) || !cache_.has_room_for(other.node_count()) || !other.model)
    return false;
  if (other.model != calls.base()) calls.rebase(other.model);
  const std::size_t per_task = std::max<std::size_t>(1, other.node_count() / calls.size());
  return calls.fits_base() && calls.other_work(per_task) >= threshold::fewest_calls_for_own_exec;
}

void StepExecCache::renew(CallsExec& exec) noexcept {
  exec.updater.emplace(backend_, 0, &tasks_, Cutting{exec.reshaping, cutting_.piece_size});
}

CallsExec& StepExecCache::add_calls(const Outline& outline, std::vector<CallEdge> by_data,
                                    std::size_t ordinal, Reshaping reshaping) {
  Outline copy = outline;
  auto& exec = add<CallsExec>(ordinal);
  exec.outline = std::move(copy);
  exec.by_data = std::move(by_data);
  exec.reshaping = reshaping;
  exec.draft = reshaping != Reshaping::whole;
  renew(exec);
  return exec;
}

/// Whether a draft had this outline, and so lately that an exec of it would last until its next turn.
bool StepExecCache::was_edited_away(const Outline& outline) const {
  const auto found = edited_away_.find(outline.hash);
  return found != edited_away_.end() &&
         (cache_.has_room_for(outline.size) || edits_ - found->second < cache_.bound().topologies);
}

Unsplice StepExecCache::reshape(CallsExec& exec, Unsplice to) try {
  exec.listed = false;
  to.splice =
      exec.model->splice(std::move(to.splice), options_.order_by_data ? to.by_data : to.outline.edges);
  std::swap(exec.outline, to.outline);
  std::swap(exec.by_data, to.by_data);
  return to;
} catch (...) {
  exec.model.reset();
  renew(exec);
  throw;
}

bool StepExecCache::edit_draft(CallsExec& draft, StepPart& part, std::vector<CallEdge>& by_data) {
  std::optional<Splice> splice = part.calls.rebase_by_splice(draft.model);
  if (!splice) return false;
  if (edited_away_.size() >= threshold::most_hints) edited_away_.clear();
  edited_away_[draft.outline.hash] = ++edits_;
  use(draft).draft = true;
  part.unsplice = reshape(draft, {*std::move(splice), part.calls.outline(), std::move(by_data)});
  return true;
}

/// Editing an exec is much cheaper than making one, but loses its old topology. So new topologies take turns
/// in one draft, and a topology that recurs gets an exec of its own.
CallsExec& StepExecCache::for_new_topology(StepPart& part, std::vector<CallEdge> by_data,
                                           std::size_t ordinal) {
  const Outline& outline = part.calls.outline();
  const bool expected = cutting_.reshaping == Reshaping::expected;
  if (cutting_.reshaping == Reshaping::whole || (!expected && outline.size < cutting_.piece_size / 4) ||
      was_edited_away(outline))
    return add_calls(outline, std::move(by_data), ordinal, Reshaping::whole);
  CallsExec* draft = find(ordinal, [&](const CallsExec& exec) {
    return exec.draft && exec.model && is_near(exec.outline, outline);
  });
  if (draft != nullptr && edit_draft(*draft, part, by_data)) return *draft;
  const bool edits_come = expected || find(ordinal, [&](const CallsExec& exec) {
                                        return is_near(exec.outline, outline);
                                      }) != nullptr;
  return add_calls(outline, std::move(by_data), ordinal, edits_come ? Reshaping::expected : Reshaping::whole);
}

CallsExec& StepExecCache::choose(StepPart& part, std::size_t ordinal) {
  CallLog& calls = part.calls;
  const auto has_outline = [&](const CallsExec& exec) { return exec.outline == calls.outline(); };
  CallsExec* expected = find(ordinal, [&](const CallsExec& exec) {
    return exec.model && exec.model == calls.base() && has_outline(exec);
  });
  std::vector<CallEdge> new_edges;
  const bool same_edges =
      !options_.order_by_data || (expected != nullptr && calls.fits_base() && calls.keeps_accesses());
  if (!same_edges) new_edges = calls.edges_by_data();
  const std::vector<CallEdge>& by_data = same_edges && expected != nullptr ? expected->by_data : new_edges;
  const auto fits = [&](const CallsExec& exec) { return has_outline(exec) && exec.by_data == by_data; };

  hash_work(calls);
  CallsExec* exec = same_edges && expected != nullptr && expected->variant.work == variant_.work
                        ? expected
                        : find(ordinal, [&](const CallsExec& other) {
                            return other.variant.work == variant_.work && fits(other);
                          });
  if (exec != nullptr) return use(*exec);

  hash_topology(calls, expected);
  exec = find(ordinal, [&](const CallsExec& other) {
    return other.variant.topology == variant_.topology && fits(other);
  });
  if (exec == nullptr) {
    exec = &for_new_topology(part, by_data, ordinal);
  } else {
    exec = deserves_own_exec(calls, *exec) ? &add_calls(calls.outline(), by_data, ordinal, Reshaping::whole)
                                           : &use(*exec);
  }
  std::swap(exec->variant, variant_);
  return *exec;
}

UpdateReport StepExecCache::update_calls(StepPart& part, std::size_t ordinal) {
  CallLog& calls = part.calls;
  CallsExec* last = last_calls(ordinal);
  CallsExec& exec = choose(part, ordinal);
  if (last != nullptr) last->next_again = std::exchange(last->next, exec.id) == exec.id;
  if (exec.model && exec.model != calls.base()) calls.rebase(exec.model);
  if (exec.model && calls.fits_base()) {
    calls.exchange(rebinding());
  } else {
    CallGraphPtr model = calls.describe(options_.order_by_data ? exec.by_data : calls.outline().edges);
    part.displaced = std::exchange(exec.model, std::move(model));
    exec.listed = false;
  }
  part.exec = &exec;
  const bool is_new = exec.updater->empty();
  UpdateReport report = exec.updater->update(exec.model->graph(), MayInstantiate::yes);
  if (is_new) report.reason = "the cache has no exec for this step";
  if (location_.is_device() && calls.may_have_operands()) {
    check_operands(exec, report);
  } else {
    exec.operands = {};
  }
  return report;
}

void StepExecCache::check_operands(CallsExec& exec, UpdateReport& report) try {
  Updater& updater = *exec.updater;
  if (!std::exchange(exec.listed, true) || report.route >= Route::cached)
    exec.operands.list(updater.programs());
  if (!exec.operands.any_replaced(updater.programs())) return;
  updater.forget_operands();
  exec.model->touch();
  UpdateReport again = updater.update(exec.model->graph(), MayInstantiate::yes);
  again.route = std::max(again.route, Route::patched);
  again.nodes_changed = 0;
  if (again.route >= Route::cached) check_operands(exec, again);
  add_to(report, std::move(again));
} catch (...) {
  renew(exec);
  throw;
}

bool StepExecCache::deserves_own_exec(const Captured& captured, std::size_t ordinal) {
  if (work_seen_.size() >= threshold::most_hints) work_seen_.clear();
  const bool recurs = !work_seen_.insert(mixed(captured.kernels, ordinal)).second;
  return recurs && captured.summary.kernels >= threshold::fewest_calls_for_own_exec &&
         cache_.has_room_for(captured.summary.nodes.size());
}

UpdateReport StepExecCache::update_captured(StepPart& part, std::size_t ordinal) {
  const Entered entered{backend_};
  const Captured& captured = part.captured;
  const char* obstacle = captured.summary.obstacle;
  UpdateReport report{Route::whole, captured.summary.nodes.size(), 0, {}};
  const auto fits = [&](const UnreadCaptureExec& exec) { return exec.has_outline_of(captured); };
  const auto takes_it = [&](UnreadCaptureExec& exec) {
    if (obstacle != nullptr || !fits(exec)) return false;
    ++report.driver_calls;
    return exec.update(captured);
  };
  part.exec = find<UnreadCaptureExec>(
      ordinal, [&](UnreadCaptureExec& exec) { return exec.has_kernels_of(captured) && takes_it(exec); });
  if (part.exec == nullptr && !deserves_own_exec(captured, ordinal)) {
    // Each try costs as much as an update, so only the latest exec with other kernels gets one.
    auto* other = find<UnreadCaptureExec>(
        ordinal, [&](UnreadCaptureExec& exec) { return !exec.has_kernels_of(captured) && fits(exec); });
    if (other != nullptr && takes_it(*other)) part.exec = other;
  }
  if (part.exec != nullptr) {
    take_into_use(*part.exec);
    return report;
  }

  report.route = Route::rebuilt;
  report.reason = report.driver_calls++ > 0 ? "the driver refused to update the captured work"
                                            : "the cache has no exec for this step";
  if (obstacle != nullptr) report.reason = obstacle;
  const int device = location_.device().ordinal();
  // An exec that has just refused these kernels, or can never be updated, is of no further use.
  const auto is_spent = [&](const UnreadCaptureExec& exec) {
    return fits(exec) && (obstacle != nullptr || exec.has_kernels_of(captured));
  };
  if (auto* similar = find<UnreadCaptureExec>(ordinal, is_spent)) {
    similar->instantiate(captured, device);
    take_into_use(*similar);
    part.exec = similar;
  } else {
    part.exec = &add<UnreadCaptureExec>(ordinal, captured, device);
  }
  return report;
}

void StepExecCache::undo(StepPart& part) noexcept {
  StepExec* updated = std::exchange(part.exec, nullptr);
  if (updated == nullptr || part.form != StepPart::Form::calls) return;
  auto* exec = static_cast<CallsExec*>(updated);
  if (part.displaced) {
    exec->model = *std::exchange(part.displaced, std::nullopt);
    exec->listed = false;
  } else {
    part.calls.exchange(rebinding());
  }
  try {
    if (part.unsplice) reshape(*exec, *std::exchange(part.unsplice, std::nullopt));
  } catch (...) {  // NOLINT(bugprone-empty-catch): it has been emptied.
  }
  if (!exec->model || exec->updater->damaged()) renew(*exec);
}

void StepExecCache::instantiate_anew() noexcept {
  const auto empty = [this](StepExec& exec) {
    if (exec.form == CallsExec::own_form) renew(static_cast<CallsExec&>(exec));
  };
  for (const auto& in_use : in_use_) {
    for (const std::unique_ptr<StepExec>& exec : in_use) empty(*exec);
  }
  std::ranges::for_each(cache_.entries(), empty);
}

void StepExecCache::settle(std::span<const StepPart> last_step) noexcept {
  ++round_;
  tasks_.forget_expired();
  std::size_t parts = 0;
  for (const StepPart& part : last_step) {
    if (part.exec == nullptr) continue;
    part.exec->round = round_;
    ++parts;
  }
  if (parts > most_parts_) {
    most_parts_ = parts;
    cache_.set_bound(bound());
  }
  for (auto& in_use : in_use_) {
    for (std::unique_ptr<StepExec>& exec : in_use) {
      if (exec->round == round_) continue;
      exec->put_aside(backend_) ? cache_.keep(std::move(exec)) : cache_.drop(std::move(exec));
    }
    std::erase(in_use, nullptr);
  }
  while (!in_use_.empty() && in_use_.back().empty()) in_use_.pop_back();
}

}  // namespace cudag::detail
