#pragma once

#include <unordered_map>

#include "program/backend.hpp"
#include "program/remembered_tasks.hpp"

namespace cudag::detail {

/// Supplies the captured work of tasks during one update, so that whatever routes it tries, each
/// task is captured at most once, and only if it changed.
class TaskBodies {
 public:
  /// `running` is what the exec runs now: no program, one, or the pieces of an exec in pieces.
  explicit TaskBodies(Backend& backend, std::span<const Program* const> running = {},
                      RememberedTasks* remembered = nullptr) noexcept
      : backend_{backend}, running_{running}, remembered_{remembered} {}

  [[nodiscard]] Backend& backend() const noexcept { return backend_; }

  /// The work of a task that is known to have changed.
  const GraphPtr& fresh(const Graph& graph, std::uint32_t slot, int device);

  /// The same, but takes what the running program captured for an equal task, if it has any.
  const GraphPtr& any(const Graph& graph, std::uint32_t slot, int device);

  /// What a repeat node unrolls to. It lasts as long as this does, since the tasks in it are known by
  /// address.
  const GraphPtr& unrolled(const Graph& graph, std::uint32_t slot);

 private:
  GraphPtr capture(const Op& task, int device);

  Backend& backend_;
  std::span<const Program* const> running_;
  RememberedTasks* remembered_;
  std::size_t room_ = 0;  // What the tasks so far want remembered.
  std::unordered_map<const Op*, GraphPtr> decided_;
  std::optional<std::unordered_multimap<std::size_t, std::pair<const Program*, ExecNodeIndex>>> spare_;
};

}  // namespace cudag::detail
