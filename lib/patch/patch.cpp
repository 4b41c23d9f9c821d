#include "patch/patch.hpp"

#include <algorithm>

#include "graph/kind.hpp"
#include "graph/resolve_in_line.hpp"
#include "graph/used_conditions.hpp"
#include "kinds/comparison.hpp"
#include "kinds/fields.hpp"
#include "program/buffer_order.hpp"
#include "program/param_users.hpp"
#include "support/fail.hpp"
#include "support/prefetch.hpp"

namespace cudag::detail {
namespace {

using State = Step::State;

void adopt_bindings(Program& program, Step& step, const Op& op) noexcept {
  for (const Binding& binding : op.bindings) step.op.bindings.push_back(Binding{binding});
  program.params.add(op);
}

}  // namespace

const SymbolTable& Patch::symbols() const noexcept {
  return match_.symbols ? *match_.symbols : program_->symbols;
}

std::string Patch::label(StepIndex step) const {
  const auto renamed =
      std::ranges::find(match_.renames, step, [](const auto& rename) { return rename.first; });
  if (renamed == match_.renames.end() || renamed->second.empty()) return program_->label(step);
  return text("\"", renamed->second, "\"");
}

void Patch::prepare(Program& program, Instance& instance, const Graph& graph, TaskBodies& tasks,
                    Patience patience, const Match::Given* given) {
  program_ = &program;
  instance_ = &instance;
  changes_.clear();
  broadcasts_.clear();
  takers_.clear();
  followers_.clear();
  swaps_buffers_ = false;
  resolved_.clear();
  taker_ = none;
  applied_ = nodes_changed_ = displaced_params_ = 0;

  given != nullptr ? match(program, graph, *given, tasks, patience, match_)
                   : match(program, graph, tasks, patience, match_);
  if (program.params.any_set()) add_param_users(tasks, patience);

  BufferOrder order{program, symbols()};
  StepIndex step = none;
  blaming([&] { return label(step); },
          [&] {
            for (const StepIndex taker : swaps_buffers_ ? takers_ : std::span<const StepIndex>{}) {
              step = taker;
              tasks.backend().check(program.steps[step].op, program.steps[step].device);
            }
            for (const StepIndex follower : followers_) {
              follow(step = follower);
              if (swaps_buffers_) tasks.backend().check(program.steps[step].op, program.steps[step].device);
            }
            for (const Match::Suspect& suspect : match_.suspects) {
              step = suspect.step;
              if (suspect.op == nullptr) {
                consider_removal(step);
                continue;
              }
              consider(suspect);
              const Op& was = program.steps[step].op;
              if (same_frame(was, *suspect.op) && !was.symbolic()) continue;
              tasks.backend().check(*suspect.op, program.steps[step].device);
              if (match_.symbols || !same_frame(was, *suspect.op)) order.add(step, *suspect.op);
            }
          });
  order.check();

  std::size_t others = program.params.displaced_bound(displaced_params_);
  for (const auto& [body, source] : match_.sources) others += program.bodies[body].source.captured ? 1 : 0;
  if (others > 0 && !leftovers_) leftovers_ = std::make_unique<Leftovers>();
  if (others > 0) {
    leftovers_->resources.reserve(others);
    leftovers_->others.reserve(others);
  }
  nodes_changed_ = std::min(nodes_changed_, program.steps.size());
}

void Patch::add_param_users(TaskBodies& tasks, Patience patience) {
  std::vector<Match::Suspect>& suspects = match_.suspects;
  if (suspected_.size() < program_->steps.size()) suspected_.resize(program_->steps.size());
  for (const Match::Suspect& suspect : suspects) suspected_[suspect.step] = true;
  std::size_t set = 0;
  program_->params.for_each_set([&](const ParamUse&) { ++set; });
  const bool alone = set == 1 && suspects.empty();  // Then no step can come up twice.
  program_->params.for_each_set([&](ParamUse& use) {
    const ParamValue& now = *use.param().value();
    if (now == *use.seen) return;
    if (!use.tidy) sort_users(use, *program_, *instance_);
    // Only the longer way names the node for which a buffer is too small, or too little aligned.
    if (!suits_all_users(use, now)) {
      use.direct = use.takers = use.followers = 0;
      use.tidy = false;
    }
    if (use.direct > 0) broadcasts_.push_back(&use.param());
    nodes_changed_ += use.direct;
    const bool moves = !now.bytes.empty() || now.slice.data != use.seen->slice.data;
    swaps_buffers_ = swaps_buffers_ || now.bytes.empty();
    std::span<const StepIndex> rest = std::span{use.users}.subspan(use.direct);
    const auto take = [&](std::size_t count, std::vector<StepIndex>& into) {
      const std::span<const StepIndex> users = std::exchange(rest, rest.subspan(count)).first(count);
      if (alone) return void(into.assign(users.begin(), users.end()));
      for (const StepIndex user : users) {
        if (!suspected_[user]) into.push_back(user);
        suspected_[user] = true;
      }
    };
    if (moves && !match_.symbols) {
      take(use.takers, takers_);
      take(use.followers, followers_);
    }
    for (const StepIndex user : rest) {
      if (suspected_[user]) continue;
      const Step& step = program_->steps[user];
      suspects.push_back({user, step.enabled(), &step.op});
      suspected_[user] = true;
      if (step.op.kind == NodeKind::task) match_task(*program_, user, tasks, patience, match_);
    }
  });
  for (const Match::Suspect& suspect : suspects) suspected_[suspect.step] = false;
  nodes_changed_ += takers_.size();
  if (alone) return;
  for (const StepIndex taker : takers_) suspected_[taker] = false;
  for (const StepIndex follower : followers_) suspected_[follower] = false;
}

/// What `consider` finds for such a step, without resolving what it was or comparing.
[[gnu::hot]] void Patch::follow(StepIndex index) {
  const Step& step = program_->steps[index];
  const Op& op = step.op;
  if (!step.active()) return consider({index, step.enabled(), &op});
  const std::size_t start = resolved_.size();
  resolved_.insert(resolved_.end(), op.fields.begin(), op.fields.end());
  for (const Binding& binding : op.bindings) {
    if (binding.symbolic()) resolve(binding, symbols(), &resolved_[start + binding.position]);
  }
  if (has_no_threads({&op, &resolved_[start]})) return consider({index, true, &op});
  changes_.push_back({&op, index, static_cast<std::uint32_t>(start), none, Action::set_arguments_and_grid,
                      State::active, true});
  ++nodes_changed_;
}

Extent Patch::extent_of(Action action) noexcept {
  if (action == Action::set_everything) return Extent::everything;
  return action == Action::set_arguments ? Extent::arguments : Extent::arguments_and_grid;
}

void Patch::consider(const Match::Suspect& suspect) {
  const Step& step = program_->steps[suspect.step];
  const Op& op = *suspect.op;
  for_each_condition(op, [&](const ResourcePtr& condition) {
    if (!symbols().index.contains(condition.get()))
      throw Refusal{text(label(suspect.step), " has another condition")};
  });
  const Work was = resolve(step.op, *program_, was_);
  const Work now = resolve(op, symbols(), now_);
  const bool reframed = !same_frame(step.op, op);
  if (op.subject && op.subject->sort() != Resource::Sort::other && op.kind != NodeKind::repeat &&
      symbols().slot_of(*op.subject) != program_->symbols.slot_of(*step.op.subject)) {
    throw Refusal{text(label(suspect.step),
                       op.kind == NodeKind::free ? " frees another buffer" : " has another condition")};
  }

  const Delta differs = difference(was, now);
  const bool stale = program_->stale(step);
  Change change{.op = &op,
                .step = suspect.step,
                .resolved = none,
                .staged = none,
                .action = reframed ? Action::refresh : Action::nothing,
                .state = suspect.enabled ? (has_work(now) ? State::active : State::idle)
                                         : (step.lowered() ? State::disabled : State::left_out),
                .counts = (differs != Delta::none && op.kind != NodeKind::task) ||
                          suspect.enabled != step.enabled() || step.removed()};
  if (differs == Delta::arguments) {
    change.action = step.lowered() ? Action::set_arguments : Action::nothing;
  } else if (differs == Delta::other || stale) {
    change.action = choose(suspect.step, was, now);
  } else if (!change.counts && !reframed) {
    return;
  }

  if (now.fields != op.fields.data()) {
    change.resolved = static_cast<std::uint32_t>(resolved_.size());
    resolved_.insert(resolved_.end(), now.fields, now.fields + op.fields.size());
  }
  change.adopts = reframed && step.op.bindings.empty() && op.bindings.size() <= step.op.bindings.capacity() &&
                  op.subject == step.op.subject && op.fields.size() == step.op.fields.size();
  if (change.adopts) {
    program_->params.expect(suspect.step, op);
  } else if (reframed) {
    change.staged = stage(suspect.step, op);
  }
  nodes_changed_ += change.counts ? 1 : 0;
  changes_.push_back(change);
}

Patch::Action Patch::choose(StepIndex step, const Work& was, const Work& now) const {
  check_fields(now);
  if (!program_->steps[step].lowered() || program_->steps[step].body_count > 0 || !has_node(now))
    return Action::nothing;
  if (const char* reason = info(now.op->kind).obstacle(was, now))
    throw Refusal{text(label(step), ": ", reason)};
  return Action::set_everything;
}

void Patch::consider_removal(StepIndex step) {
  const std::uint32_t staged = stage(step, stripped_op(*program_, step));
  changes_.push_back({nullptr, step, none, staged, Action::nothing,
                      program_->steps[step].lowered() ? State::removed : State::left_out_removed, true});
  ++nodes_changed_;
}

std::uint32_t Patch::stage(StepIndex step, Op op) {
  if (!leftovers_) leftovers_ = std::make_unique<Leftovers>();
  // Where several nodes are reframed, as after a fresh capture, usually all are.
  if (leftovers_->ops.size() == 4) leftovers_->ops.reserve(match_.suspects.size());
  for_each_source(program_->steps[step].op, Resource::Sort::param,
                  [&](const ResourcePtr&) { ++displaced_params_; });
  program_->params.expect(step, op);
  leftovers_->ops.push_back(std::move(op));
  return static_cast<std::uint32_t>(leftovers_->ops.size() - 1);
}

void Patch::apply() {
  const auto current = [&] { return label(taker_ != none ? taker_ : changes_[applied_ - 1].step); };
  try {
    blaming(current, [&] {
      while (applied_ < changes_.size()) apply(changes_[applied_++]);
      if (!takers_.empty()) send_takers();
    });
  } catch (const Refusal& refusal) {
    throw Refusal{text(current(), ": ", refusal.reason)};
  }
  for (const Resource* param : broadcasts_) instance_->broadcast(*param);
}

/// One pass, since many steps do not stay in the cache for a second.
[[gnu::hot]] void Patch::send_takers() {
  constexpr std::size_t ahead = 2;
  const Step* steps = program_->steps.data();
  const SymbolTable& environment = symbols();
  taker_ = takers_.front();
  const std::span<const StepIndex> takers = instance_->set_values(takers_);
  for (std::size_t i = 0; i < takers.size(); ++i) {
    // The driver's call is long enough to hide the wait for a later step.
    if (i + ahead < takers.size()) prefetch(steps[takers[i + ahead]]);
    const Step& step = steps[takers[i]];
    taker_ = takers[i];
    resolve_in_line(step.op, environment, now_);
    if (step.lowered()) instance_->set(takers[i], {&step.op, now_.data()}, Extent::arguments);
  }
}

void Patch::apply(const Change& change) {
  const Step& step = program_->steps[change.step];
  if (!step.lowered()) return;
  const bool active = change.state == State::active;
  const bool toggles = active != step.active() && info(step.op.kind).toggle == Toggle::patch;
  if (change.op == nullptr) {
    if (toggles) instance_->disable(change.step);
    return;
  }
  const Work work{change.op,
                  change.resolved == none ? change.op->fields.data() : &resolved_[change.resolved]};
  if (change.action >= Action::set_arguments) {
    instance_->set(change.step, work, extent_of(change.action));
  } else if (change.action == Action::refresh) {
    instance_->refresh(change.step, work);
  }
  if (toggles) active ? instance_->enable(change.step, work) : instance_->disable(change.step);
}

bool Patch::undo() noexcept {
  try {
    for (const Change& change : std::span{changes_}.first(applied_)) {
      const Step& step = program_->steps[change.step];
      if (!step.lowered()) continue;
      const Work work = program_->work(change.step, was_);
      if (change.action >= Action::set_arguments && !program_->stale(step) && has_node(work)) {
        instance_->set(change.step, work, extent_of(change.action));
      } else if (change.action == Action::refresh) {
        instance_->refresh(change.step, work);
      }
      if ((change.state == State::active) != step.active() && info(step.op.kind).toggle == Toggle::patch) {
        step.active() ? instance_->enable(change.step, work) : instance_->disable(change.step);
      }
    }
    if (taker_ == none) return true;
    for (const StepIndex taker : takers_) {
      if (program_->steps[taker].lowered())
        instance_->set(taker, program_->work(taker, was_), Extent::arguments);
    }
    return true;
  } catch (...) {
    return false;
  }
}

std::unique_ptr<Leftovers> Patch::commit() noexcept {
  Program& program = *program_;
  for (const Change& change : changes_) {
    Step& step = program.steps[change.step];
    const bool removed = change.op == nullptr;
    if (removed != step.removed()) removed ? ++program.removed_count : --program.removed_count;
    if (removed) program.bodies[step.body].source.edge_hash = unknown_edges;
    step.state = change.state;
    if (change.staged != none) {
      program.params.add(leftovers_->ops[change.staged]);
      program.params.remove(step.op);
      std::swap(step.op, leftovers_->ops[change.staged]);
    } else if (change.op != &step.op) {
      std::memcpy(step.op.fields.data(), change.op->fields.data(), step.op.fields.size());
      if (change.adopts) adopt_bindings(program, step, *change.op);
    }
  }
  for (auto& [step, name] : match_.renames) program.steps[step].name = std::move(name);
  for (const auto& [body, version] : match_.versions) program.bodies[body].source.version = version;
  for (auto& [body, source] : match_.sources) {
    std::swap(program.bodies[body].source, source);
    if (source.captured) leftovers_->others.push_back(std::move(source.captured));
  }
  if (match_.symbols) program.symbols = std::move(*match_.symbols);
  program.params.accept(leftovers_ ? &leftovers_->resources : nullptr);
  program.stripped = false;

  std::swap(changes_, last_changes_);
  std::swap(takers_, last_takers_);
  std::swap(broadcasts_, last_broadcasts_);
  match_.clear();
  program_ = nullptr;
  return std::move(leftovers_);
}

void Patch::abandon() noexcept {
  if (program_ != nullptr) program_->params.abandon();
  program_ = nullptr;
  match_.clear();
  leftovers_.reset();
  suspected_.clear();
}

std::vector<StepIndex> Patch::last_changed(Program& program) const {
  std::vector<StepIndex> steps = last_takers_;
  for (const Change& change : last_changes_) {
    if (change.counts) steps.push_back(change.step);
  }
  for (const Resource* param : last_broadcasts_) {
    if (const ParamUse* use = program.params.find(*param))
      steps.insert(steps.end(), use->users.begin(), use->users.end());
  }
  return steps;
}

}  // namespace cudag::detail
