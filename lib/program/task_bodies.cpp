#include "program/task_bodies.hpp"

#include "kinds/fields.hpp"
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
  if (cache_ == nullptr || remember == 0) return backend_.capture(task, device);
  if (room_ == 0 && !running_.empty()) cache_->make_room_for(room_wanted_by(running_));
  cache_->make_room_for(room_ += remember);
  const TaskCache::Capture found = cache_->of(task, device, backend_);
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
  if (cache_ == nullptr || running_.empty() || decided_.contains(&task)) return fresh(graph, slot, device);
  if (!std::exchange(has_lent_, true)) {
    for (const Program* program : running_) cache_->lend(*program);
  }
  GraphPtr lent = blaming([&] { return graph.label(slot); }, [&] { return cache_->claim(task, device); });
  return lent ? decided_[&task] = std::move(lent) : fresh(graph, slot, device);
}

}  // namespace cudag::detail
