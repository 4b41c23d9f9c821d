#pragma once

#include <cudag/recorder.hpp>
#include <unordered_set>

#include "record/step_exec.hpp"

namespace cudag::detail {

/// Adds the figures of one more update to `report`, which keeps the costlier route.
void add_to(UpdateReport& report, UpdateReport more) noexcept;

/// Owns the execs of a recorder's last step and the cached ones, and chooses an exec for each part of a step.
class StepExecCache {
 public:
  StepExecCache(Backend& backend, Location location, const RecorderOptions& options);

  /// The likeliest model for the calls at `ordinal` in the next step, or null.
  [[nodiscard]] CallGraphPtr expected(std::size_t ordinal) const noexcept;

  /// Gives `part` an exec that runs it. If it or anything else of the step fails, `undo` must follow.
  UpdateReport update(StepPart& part, std::size_t ordinal);
  void undo(StepPart& part) noexcept;

  /// Drops the execs of all calls, and keeps their models.
  void instantiate_anew() noexcept;

  /// Puts aside all execs but those of `last_step`, and drops those that the cache has no room for.
  void settle(std::span<const StepPart> last_step) noexcept;

  /// Leaves room within `RecorderOptions::cache_bytes` for so many nodes of other execs.
  void leave_room(std::size_t nodes) noexcept;

  [[nodiscard]] std::size_t task_captures() const noexcept { return tasks_.captures_made(); }
  [[nodiscard]] CacheStats cache_stats() const noexcept { return cache_.stats(); }
  void count_step(Route route) noexcept { cache_.count(route); }

 private:
  /// Returns the most recently used exec of a type for which `wanted` holds, or null.
  template <class Entry = CallsExec, class Wanted>
  Entry* find(std::size_t ordinal, const Wanted& wanted) const;
  [[nodiscard]] CallsExec* last_calls(std::size_t ordinal) const noexcept;
  template <class Entry, class... Arguments>
  Entry& add(std::size_t ordinal, const Arguments&... arguments);
  void take_into_use(StepExec& exec);
  CallsExec& use(CallsExec& exec);
  [[nodiscard]] CacheBound bound() const noexcept;
  CallsExec& choose(StepPart& part, std::size_t ordinal);
  CallsExec& add_calls(const Outline& outline, std::vector<CallEdge> by_data, std::size_t ordinal,
                       Reshaping reshaping);
  void renew(CallsExec& exec) noexcept;
  CallsExec& for_new_topology(StepPart& part, std::vector<CallEdge> by_data, std::size_t ordinal);
  [[nodiscard]] bool was_edited_away(const Outline& outline) const;
  [[nodiscard]] bool edit_draft(CallsExec& draft, StepPart& part, std::vector<CallEdge>& by_data);
  Unsplice reshape(CallsExec& exec, Unsplice to);
  void hash_work(const CallLog& calls);
  void check_tasks_with_objects(const CallLog& calls);
  std::uint64_t topology_of_task(std::uint32_t position, const Work& call);  ///< Throws if it is refused.
  void hash_topology(const CallLog& calls, const CallsExec* like);
  [[nodiscard]] bool deserves_own_exec(CallLog& calls, const CallsExec& other);
  [[nodiscard]] bool deserves_own_exec(const Captured& captured, std::size_t ordinal);
  void check_operands(CallsExec& exec, UpdateReport& report);
  UpdateReport update_calls(StepPart& part, std::size_t ordinal);
  UpdateReport update_captured(StepPart& part, std::size_t ordinal);
  [[nodiscard]] Rebinding rebinding() const noexcept;

  Backend& backend_;
  Location location_;
  RecorderOptions options_;
  Cutting cutting_;
  TaskCache tasks_;
  Variant variant_;  // The hashes of the calls that are being updated.
  std::unordered_set<std::uint64_t> work_seen_;
  std::unordered_map<std::uint64_t, std::size_t> edited_away_;  // The number of the edit, by outline.
  std::size_t edits_ = 0;
  std::size_t others_nodes_ = 0;
  std::size_t most_parts_ = 1;  // The largest number of parts that one step has had.
  // By the position of the part in its step: the exec of the last step, and then any other of this step.
  std::vector<std::vector<std::unique_ptr<StepExec>>> in_use_;
  TopologyCache<StepExec> cache_;
  std::uint64_t round_ = 1;
};

}  // namespace cudag::detail
