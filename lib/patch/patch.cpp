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

using State = ExecNode::State;

void adopt_bindings(Program& program, ExecNode& exec_node, const Op& op) noexcept {
  for (const Binding& binding : op.bindings) exec_node.op.bindings.push_back(Binding{binding});
  program.params.add(op);
}

}  // namespace

const SymbolTable& Patch::symbols() const noexcept {
  return match_.symbols ? *match_.symbols : program_->symbols;
}

std::string Patch::label(ExecNodeIndex index) const {
  const auto renamed =
      std::ranges::find(match_.renames, index, [](const auto& rename) { return rename.first; });
  if (renamed == match_.renames.end() || renamed->second.empty()) return program_->label(index);
  return text("\"", renamed->second, "\"");
}

void Patch::prepare(Program& program, Instance& instance, const Graph& graph, TaskBodies& tasks,
                    Patience patience, const Match::Given* given) {
  program_ = &program;
  instance_ = &instance;
  changes_.clear();
  broadcasts_.clear();
  argument_users_.clear();
  grid_users_.clear();
  swaps_buffers_ = false;
  resolved_.clear();
  argument_user_ = none;
  applied_ = nodes_changed_ = displaced_params_ = 0;

  given != nullptr ? match(program, graph, *given, tasks, patience, match_)
                   : match(program, graph, tasks, patience, match_);
  if (program.params.any_set()) add_param_users(tasks, patience);

  BufferOrder order{program, symbols()};
  ExecNodeIndex index = none;
  blaming(
      [&] { return label(index); },
      [&] {
        for (const ExecNodeIndex user : swaps_buffers_ ? argument_users_ : std::span<const ExecNodeIndex>{}) {
          index = user;
          tasks.backend().check(program.nodes[index].op, program.nodes[index].device);
        }
        for (const ExecNodeIndex user : grid_users_) {
          consider_grid_user(index = user);
          if (swaps_buffers_) tasks.backend().check(program.nodes[index].op, program.nodes[index].device);
        }
        for (const Match::Suspect& suspect : match_.suspects) {
          index = suspect.index;
          if (suspect.op == nullptr) {
            consider_removal(index);
            continue;
          }
          consider(suspect);
          const Op& was = program.nodes[index].op;
          if (same_frame(was, *suspect.op) && !was.symbolic()) continue;
          tasks.backend().check(*suspect.op, program.nodes[index].device);
          if (match_.symbols || !same_frame(was, *suspect.op)) order.add(index, *suspect.op);
        }
      });
  order.check();

  std::size_t others = program.params.displaced_bound(displaced_params_);
  for (const auto& [body, source] : match_.sources) others += program.bodies[body].source.captured ? 1 : 0;
  if (others > 0 && !released_) released_ = std::make_unique<ReleasedResources>();
  if (others > 0) {
    released_->resources.reserve(others);
    released_->others.reserve(others);
  }
  nodes_changed_ = std::min(nodes_changed_, program.nodes.size());
}

void Patch::add_param_users(TaskBodies& tasks, Patience patience) {
  std::vector<Match::Suspect>& suspects = match_.suspects;
  if (suspected_.size() < program_->nodes.size()) suspected_.resize(program_->nodes.size());
  for (const Match::Suspect& suspect : suspects) suspected_[suspect.index] = true;
  std::size_t set = 0;
  program_->params.for_each_set([&](const ParamUse&) { ++set; });
  const bool alone = set == 1 && suspects.empty();  // Then no exec node can come up twice.
  program_->params.for_each_set([&](ParamUse& use) {
    const ParamValue& now = *use.param().value();
    if (now == *use.seen) return;
    if (!use.tidy) sort_users(use, *program_, *instance_);
    // Only `consider` names the node for which a buffer is too small or misaligned, so all users go through
    // it.
    if (!suits_all_users(use, now)) {
      use.broadcast_users = use.argument_users = use.grid_users = 0;
      use.tidy = false;
    }
    if (use.broadcast_users > 0) broadcasts_.push_back(&use.param());
    nodes_changed_ += use.broadcast_users;
    const bool moves = !now.bytes.empty() || now.slice.data != use.seen->slice.data;
    swaps_buffers_ = swaps_buffers_ || now.bytes.empty();
    std::span<const ExecNodeIndex> rest = std::span{use.users}.subspan(use.broadcast_users);
    const auto take = [&](std::size_t count, std::vector<ExecNodeIndex>& into) {
      const std::span<const ExecNodeIndex> users = std::exchange(rest, rest.subspan(count)).first(count);
      if (alone) return void(into.assign(users.begin(), users.end()));
      for (const ExecNodeIndex user : users) {
        if (!suspected_[user]) into.push_back(user);
        suspected_[user] = true;
      }
    };
    if (moves && !match_.symbols) {
      take(use.argument_users, argument_users_);
      take(use.grid_users, grid_users_);
    }
    for (const ExecNodeIndex user : rest) {
      if (suspected_[user]) continue;
      const ExecNode& exec_node = program_->nodes[user];
      suspects.push_back({user, exec_node.enabled(), &exec_node.op});
      suspected_[user] = true;
      if (exec_node.op.kind == NodeKind::task) match_task(*program_, user, tasks, patience, match_);
    }
  });
  for (const Match::Suspect& suspect : suspects) suspected_[suspect.index] = false;
  nodes_changed_ += argument_users_.size();
  if (alone) return;
  for (const ExecNodeIndex user : argument_users_) suspected_[user] = false;
  for (const ExecNodeIndex user : grid_users_) suspected_[user] = false;
}

/// Does the work of `consider` for a grid user, without resolving its old fields or comparing them.
[[gnu::hot]] void Patch::consider_grid_user(ExecNodeIndex index) {
  const ExecNode& exec_node = program_->nodes[index];
  const Op& op = exec_node.op;
  if (!exec_node.active()) return consider({index, exec_node.enabled(), &op});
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
  const ExecNode& exec_node = program_->nodes[suspect.index];
  const Op& op = *suspect.op;
  for_each_condition(op, [&](const ResourcePtr& condition) {
    if (!symbols().index.contains(condition.get()))
      throw Refusal{text(label(suspect.index), " has another condition")};
  });
  const Work was = resolve(exec_node.op, *program_, was_);
  const Work now = resolve(op, symbols(), now_);
  const bool reframed = !same_frame(exec_node.op, op);
  if (op.subject && op.subject->sort() != Resource::Sort::other && op.kind != NodeKind::repeat &&
      symbols().slot_of(*op.subject) != program_->symbols.slot_of(*exec_node.op.subject)) {
    throw Refusal{text(label(suspect.index),
                       op.kind == NodeKind::free ? " frees another buffer" : " has another condition")};
  }

  const Delta differs = difference(was, now);
  const bool stale = program_->stale(exec_node);
  Change change{.op = &op,
                .index = suspect.index,
                .resolved = none,
                .staged = none,
                .action = reframed ? Action::refresh : Action::nothing,
                .state = suspect.enabled ? (has_work(now) ? State::active : State::idle)
                                         : (exec_node.lowered() ? State::disabled : State::left_out),
                .counts = (differs != Delta::none && op.kind != NodeKind::task) ||
                          suspect.enabled != exec_node.enabled() || exec_node.removed()};
  if (differs == Delta::arguments) {
    change.action = exec_node.lowered() ? Action::set_arguments : Action::nothing;
  } else if (differs == Delta::other || stale) {
    change.action = choose(suspect.index, was, now);
  } else if (!change.counts && !reframed) {
    return;
  }

  if (now.fields != op.fields.data()) {
    change.resolved = static_cast<std::uint32_t>(resolved_.size());
    resolved_.insert(resolved_.end(), now.fields, now.fields + op.fields.size());
  }
  change.adopts = reframed && exec_node.op.bindings.empty() &&
                  op.bindings.size() <= exec_node.op.bindings.capacity() &&
                  op.subject == exec_node.op.subject && op.fields.size() == exec_node.op.fields.size();
  if (change.adopts) {
    program_->params.expect(suspect.index, op);
  } else if (reframed) {
    change.staged = stage(suspect.index, op);
  }
  nodes_changed_ += change.counts ? 1 : 0;
  changes_.push_back(change);
}

Patch::Action Patch::choose(ExecNodeIndex index, const Work& was, const Work& now) const {
  check_fields(now);
  if (!program_->nodes[index].lowered() || program_->nodes[index].body_count > 0 || !has_node(now))
    return Action::nothing;
  if (const char* reason = info(now.op->kind).obstacle(was, now))
    throw Refusal{text(label(index), ": ", reason)};
  return Action::set_everything;
}

void Patch::consider_removal(ExecNodeIndex index) {
  const std::uint32_t staged = stage(index, non_owning_op(*program_, index));
  changes_.push_back({nullptr, index, none, staged, Action::nothing,
                      program_->nodes[index].lowered() ? State::removed : State::left_out_removed, true});
  ++nodes_changed_;
}

std::uint32_t Patch::stage(ExecNodeIndex index, Op op) {
  if (!released_) released_ = std::make_unique<ReleasedResources>();
  // If several nodes get a new op, as after a fresh capture, then usually all do.
  if (released_->ops.size() == 4) released_->ops.reserve(match_.suspects.size());
  for_each_source(program_->nodes[index].op, Resource::Sort::param,
                  [&](const ResourcePtr&) { ++displaced_params_; });
  program_->params.expect(index, op);
  released_->ops.push_back(std::move(op));
  return static_cast<std::uint32_t>(released_->ops.size() - 1);
}

void Patch::apply() {
  const auto current = [&] {
    return label(argument_user_ != none ? argument_user_ : changes_[applied_ - 1].index);
  };
  try {
    blaming(current, [&] {
      while (applied_ < changes_.size()) apply(changes_[applied_++]);
      if (!argument_users_.empty()) send_argument_users();
    });
  } catch (const Refusal& refusal) {
    throw Refusal{text(current(), ": ", refusal.reason)};
  }
  for (const Resource* param : broadcasts_) instance_->broadcast(*param);
}

/// Resolves and sends in one pass, since many nodes do not stay in the processor's cache for a second one.
[[gnu::hot]] void Patch::send_argument_users() {
  constexpr std::size_t ahead = 2;
  const ExecNode* exec_nodes = program_->nodes.data();
  const SymbolTable& environment = symbols();
  argument_user_ = argument_users_.front();
  const std::span<const ExecNodeIndex> argument_users = argument_users_;
  for (std::size_t i = 0; i < argument_users.size(); ++i) {
    // The driver's call is long enough to hide the wait for a later exec node.
    if (i + ahead < argument_users.size()) prefetch(exec_nodes[argument_users[i + ahead]]);
    const ExecNode& exec_node = exec_nodes[argument_users[i]];
    argument_user_ = argument_users[i];
    resolve_in_line(exec_node.op, environment, now_);
    if (exec_node.lowered())
      instance_->set(argument_users[i], {&exec_node.op, now_.data()}, Extent::arguments);
  }
}

void Patch::apply(const Change& change) {
  const ExecNode& exec_node = program_->nodes[change.index];
  if (!exec_node.lowered()) return;
  const bool active = change.state == State::active;
  const bool toggles = active != exec_node.active() && info(exec_node.op.kind).toggle == Toggle::patch;
  if (change.op == nullptr) {
    if (toggles) instance_->disable(change.index);
    return;
  }
  const Work work{change.op,
                  change.resolved == none ? change.op->fields.data() : &resolved_[change.resolved]};
  if (change.action >= Action::set_arguments) {
    instance_->set(change.index, work, extent_of(change.action));
  } else if (change.action == Action::refresh) {
    instance_->refresh(change.index, work);
  }
  if (toggles) active ? instance_->enable(change.index, work) : instance_->disable(change.index);
}

bool Patch::undo() noexcept {
  try {
    for (const Change& change : std::span{changes_}.first(applied_)) {
      const ExecNode& exec_node = program_->nodes[change.index];
      if (!exec_node.lowered()) continue;
      const Work work = program_->work(change.index, was_);
      if (change.action >= Action::set_arguments && !program_->stale(exec_node) && has_node(work)) {
        instance_->set(change.index, work, extent_of(change.action));
      } else if (change.action == Action::refresh) {
        instance_->refresh(change.index, work);
      }
      if ((change.state == State::active) != exec_node.active() &&
          info(exec_node.op.kind).toggle == Toggle::patch) {
        exec_node.active() ? instance_->enable(change.index, work) : instance_->disable(change.index);
      }
    }
    if (argument_user_ == none) return true;
    for (const ExecNodeIndex user : argument_users_) {
      if (program_->nodes[user].lowered())
        instance_->set(user, program_->work(user, was_), Extent::arguments);
    }
    return true;
  } catch (...) {
    return false;
  }
}

std::unique_ptr<ReleasedResources> Patch::commit() noexcept {
  Program& program = *program_;
  for (const Change& change : changes_) {
    ExecNode& exec_node = program.nodes[change.index];
    const bool removed = change.op == nullptr;
    if (removed != exec_node.removed()) removed ? ++program.removed_count : --program.removed_count;
    if (removed) program.bodies[exec_node.body].source.edge_hash = unknown_edges;
    exec_node.state = change.state;
    if (change.staged != none) {
      program.params.add(released_->ops[change.staged]);
      program.params.remove(exec_node.op);
      std::swap(exec_node.op, released_->ops[change.staged]);
    } else if (change.op != &exec_node.op) {
      std::memcpy(exec_node.op.fields.data(), change.op->fields.data(), exec_node.op.fields.size());
      if (change.adopts) adopt_bindings(program, exec_node, *change.op);
    }
  }
  for (auto& [index, name] : match_.renames) program.nodes[index].name = std::move(name);
  for (const auto& [body, version] : match_.versions) program.bodies[body].source.version = version;
  for (auto& [body, source] : match_.sources) {
    std::swap(program.bodies[body].source, source);
    if (source.captured) released_->others.push_back(std::move(source.captured));
  }
  if (match_.symbols) program.symbols = std::move(*match_.symbols);
  program.params.accept(released_ ? &released_->resources : nullptr);
  program.resources_released = false;

  std::swap(changes_, last_changes_);
  std::swap(argument_users_, last_argument_users_);
  std::swap(broadcasts_, last_broadcasts_);
  match_.clear();
  program_ = nullptr;
  return std::move(released_);
}

void Patch::abandon() noexcept {
  if (program_ != nullptr) program_->params.abandon();
  program_ = nullptr;
  match_.clear();
  released_.reset();
  suspected_.clear();
}

std::vector<ExecNodeIndex> Patch::last_changed(Program& program) const {
  std::vector<ExecNodeIndex> exec_nodes = last_argument_users_;
  for (const Change& change : last_changes_) {
    if (change.counts) exec_nodes.push_back(change.index);
  }
  for (const Resource* param : last_broadcasts_) {
    if (const ParamUse* use = program.params.find(*param))
      exec_nodes.insert(exec_nodes.end(), use->users.begin(), use->users.end());
  }
  return exec_nodes;
}

}  // namespace cudag::detail
