#include "program/task_bodies.hpp"

#include "kinds/comparison.hpp"
#include "program/op_hash.hpp"
#include "program/unroll.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

std::size_t room_wanted_by(std::span<const Program* const> programs) noexcept {
  std::size_t room = 0;
  for (const Program* program : programs) {
    for (const Body& body : std::span{program->bodies}.subspan(1)) {
      const Op& owner = program->nodes[body.owner].op;
      if (owner.kind == NodeKind::task && setting_of(owner) != nullptr) room += options_of(owner).remember;
    }
  }
  return room;
}

}  // namespace

GraphPtr TaskBodies::capture(const Op& task, int device) {
  const std::size_t remember = options_of(task).remember;
  if (remembered_ == nullptr || remember == 0) return backend_.capture(task, device);
  if (room_ == 0 && !running_.empty()) remembered_->make_room_for(room_wanted_by(running_));
  remembered_->make_room_for(room_ += remember);
  const TaskCache::Capture found = remembered_->of(task, device, backend_);
  // Captured work that allocates serves one node only.
  return found.allocates ? clone(*found.work) : found.work;
}

const GraphPtr& TaskBodies::fresh(const Graph& graph, std::uint32_t slot, int device) {
  const Op& task = graph[slot].op;
  GraphPtr& body = decided_[&task];
  if (!body) body = blaming([&] { return graph.label(slot); }, [&] { return capture(task, device); });
  return body;
}

const GraphPtr& TaskBodies::unrolled(const Graph& graph, std::uint32_t slot) {
  GraphPtr& body = decided_[&graph[slot].op];
  if (!body) body = unroll(graph, slot);
  return body;
}

const GraphPtr& TaskBodies::any(const Graph& graph, std::uint32_t slot, int device) {
  const Op& task = graph[slot].op;
  if (running_.empty() || decided_.contains(&task)) return fresh(graph, slot, device);
  // Symbolic arguments are zero in the fields, so equal tasks hash alike unless one takes a Param where the
  // other takes its value. That only costs a capture.
  const auto hash = [](const Op& op) { return hash_of_task(nullptr, {&op, op.fields.data()}); };
  if (!running_tasks_) {
    running_tasks_.emplace();
    for (const Program* program : running_) {
      for (const Body& body : program->bodies) {
        if (body.source.captured)
          running_tasks_->emplace(hash(program->nodes[body.owner].op), std::pair{program, body.owner});
      }
    }
  }
  for (auto [entry, end] = running_tasks_->equal_range(hash(task)); entry != end; ++entry) {
    const Program& program = *entry->second.first;
    const ExecNode& exec_node = program.nodes[entry->second.second];
    if (exec_node.device != device || !same_task(exec_node.op, program, task)) continue;
    // Captured work may own allocations, so it serves one node only.
    running_tasks_->erase(entry);
    return decided_[&task] = program.bodies[exec_node.first_body].source.captured;
  }
  return fresh(graph, slot, device);
}

}  // namespace cudag::detail
