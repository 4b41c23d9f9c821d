#pragma once

#include <unordered_map>

#include "program/backend.hpp"
#include "program/task_cache.hpp"

namespace cudag::detail {

/// Supplies the captured work of tasks during one update, so that each task is captured at most once, and
/// only if it changed, whatever routes the update tries.
///
/// The running programs are searched apart from `TaskCache`. They own their functions and buffers, so
/// an equal function in a graph that was described again can be matched, which that cache cannot do.
class TaskBodies {
 public:
  /// `running` is what the exec runs now: no program, one, or the pieces of an exec in pieces.
  explicit TaskBodies(Backend& backend, std::span<const Program* const> running = {},
                      TaskCache* remembered = nullptr) noexcept
      : backend_{backend}, running_{running}, remembered_{remembered} {}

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
  TaskCache* remembered_;
  std::size_t room_ = 0;  // How many captures the tasks so far want remembered.
  std::unordered_map<const Op*, GraphPtr> decided_;
  // The tasks of `running_` whose captures have not been handed out, by hash. The first call of `any` fills
  // it.
  std::optional<std::unordered_multimap<std::uint64_t, std::pair<const Program*, ExecNodeIndex>>>
      running_tasks_;
};

}  // namespace cudag::detail
