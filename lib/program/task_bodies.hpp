#pragma once

#include <unordered_map>

#include "program/backend.hpp"
#include "program/task_cache.hpp"

namespace cudag::detail {

/// Supplies the captured work of tasks during one update, so that each task is captured at most once, and
/// only if it changed, whatever routes the update tries.
class TaskBodies : boost::noncopyable {
 public:
  /// `running` is what the exec runs now: no program, one, or the pieces of an exec in pieces.
  explicit TaskBodies(Backend& backend, std::span<const Program* const> running = {},
                      TaskCache* cache = nullptr) noexcept
      : backend_{backend}, running_{running}, cache_{cache} {}
  ~TaskBodies() {
    if (has_lent_) cache_->drop_lent();
  }

  [[nodiscard]] Backend& backend() const noexcept { return backend_; }

  /// Returns the work of a task that is known to have changed.
  const GraphPtr& fresh(const Graph& graph, std::uint32_t slot, int device);

  /// Like `fresh`, but prefers what a running program captured for an equal task.
  const GraphPtr& any(const Graph& graph, std::uint32_t slot, int device);

  /// Returns the graph that a repeat node unrolls to. The graph lives as long as this object, since
  /// `decided_` knows the tasks in it by address.
  const GraphPtr& unrolled(const Graph& graph, std::uint32_t slot);

 private:
  GraphPtr capture(const Op& task, int device);

  Backend& backend_;
  std::span<const Program* const> running_;
  TaskCache* cache_;
  std::size_t room_ = 0;  // How many captures the tasks so far want remembered.
  std::unordered_map<const Op*, GraphPtr> decided_;
  bool has_lent_ = false;  // The cache has the captures of `running_`.
};

}  // namespace cudag::detail
