#include "backends/host/host_run.hpp"

#include <algorithm>

namespace cudag::detail {

void HostRun::operator()() {
  if (previous) previous->wait();
  std::ranges::copy(plan->defaults, plan->conditions.begin());

  // A node that has to wait is deferred with all its descendants, since it may be waiting for another branch.
  // Only the top graph can hold such nodes.
  const Layout& layout = plan->layout;
  std::vector<bool> done(layout.items.size());
  for (std::size_t left = plan->scopes[0].size(); left > 0;) {
    pause_while_exiting();
    bool put_off = false;
    for (const std::uint32_t item : plan->scopes[0]) {
      if (done[item]) continue;
      if ((put_off && !std::ranges::all_of(layout.dag.preds(item),
                                           [&](Link link) -> bool { return done[link.from]; })) ||
          must_wait(layout.items[item])) {
        put_off = true;
        continue;
      }
      run(layout.items[item]);
      done[item] = true;
      --left;
    }
    if (put_off) std::this_thread::sleep_for(std::chrono::microseconds{50});
  }
}

bool HostRun::must_wait(const Layout::Item& item) const {
  if (item.role != Layout::Role::exec_node) return false;
  const Op& op = (*nodes)[item.subject].op;
  if (op.kind == NodeKind::wait_value) return !value_has_arrived({&op, op.fields.data()});
  bool waiting = false;
  if (op.kind == NodeKind::wait) {
    if (auto fault = run_user_code([&] { waiting = !waits.at(item.subject).ready(); }))
      faults->keep(std::move(fault));
  }
  return waiting;
}

void HostRun::run(const Layout::Item& item) {
  if (item.role == Layout::Role::reset_condition)
    plan->conditions[item.subject] = plan->defaults[item.subject];
  if (item.role != Layout::Role::exec_node) return;
  const HostNodeWork& exec_node = (*nodes)[item.subject];
  if (!exec_node.active) return;
  if (exec_node.op.kind == NodeKind::while_loop) {
    while (plan->conditions[exec_node.condition] != 0) {
      pause_while_exiting();
      run_arm(item, 0);
    }
  } else if (exec_node.condition != none) {
    const unsigned value = plan->conditions[exec_node.condition];
    const unsigned arm = exec_node.op.kind == NodeKind::switch_on ? value : static_cast<unsigned>(value == 0);
    if (arm < exec_node.arms) run_arm(item, arm);
  } else if (exec_node.op.kind == NodeKind::record) {
    records.find(item.subject)->second->pass();
  } else if (auto fault = run_user_code([&] { run_on_host({&exec_node.op, exec_node.op.fields.data()}); })) {
    faults->keep(std::move(fault));
  }
}

void HostRun::run_arm(const Layout::Item& conditional, std::uint32_t arm) {
  for (const std::uint32_t item : plan->scopes[conditional.first_scope + arm]) run(plan->layout.items[item]);
}

}  // namespace cudag::detail
