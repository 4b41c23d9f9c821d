#include "plan/task_bodies.hpp"

#include <boost/container_hash/hash.hpp>

#include "plan/compare.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

// Symbolic arguments are zero in the fields, so equal tasks hash alike unless one takes a Param
// where the other takes its value. That only costs a capture.
std::size_t task_hash(const Op& task) { return boost::hash_range(task.fields.begin(), task.fields.end()); }

}  // namespace

const GraphPtr& TaskBodies::fresh(const Graph& graph, std::uint32_t slot, int device) {
  const Op& task = graph[slot].op;
  GraphPtr& body = decided_[&task];
  if (!body)
    body = blaming([&] { return graph.label(slot); }, [&] { return backend_.capture(task, device); });
  return body;
}

const GraphPtr& TaskBodies::any(const Graph& graph, std::uint32_t slot, int device) {
  const Op& task = graph[slot].op;
  if (running_ == nullptr || decided_.contains(&task)) return fresh(graph, slot, device);
  if (!spare_) {
    spare_.emplace();
    for (const Body& body : running_->bodies) {
      if (body.source.captured) spare_->emplace(task_hash(running_->steps[body.owner].op), body.owner);
    }
  }
  for (auto [entry, end] = spare_->equal_range(task_hash(task)); entry != end; ++entry) {
    const Step& step = running_->steps[entry->second];
    if (step.device != device || !same_task(*running_, step.op, task)) continue;
    // Captured work may own allocations, so it serves one node only.
    spare_->erase(entry);
    return decided_[&task] = running_->bodies[step.first_body].source.captured;
  }
  return fresh(graph, slot, device);
}

}  // namespace cudag::detail
