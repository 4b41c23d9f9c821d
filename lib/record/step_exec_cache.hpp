#pragma once

#include <cudag/recorder.hpp>
#include <unordered_set>

#include "backends/cuda/captured_exec.hpp"
#include "capture/capture_summary.hpp"
#include "capture/read_graph.hpp"
#include "exec/updater.hpp"
#include "record/call_log.hpp"
#include "record/operand_identities.hpp"

namespace cudag::detail {

/// The driver's graph of one capture.
struct Captured {
  std::shared_ptr<NativeOwner> owner;
  CaptureSummary summary;
};

/// Hashes that tell apart rows of calls with one outline.
struct Variant {
  struct Task {
    std::uint64_t call;
    std::uint64_t shape;
  };

  std::uint64_t work = 0;   ///< Of the kernels and of the tasks with their arguments.
  std::uint64_t shape = 0;  ///< Of what the tasks captured.
  std::vector<Task> tasks;
};

/// An exec for one shape of one part of a step.
struct StepExec final : Cached {
  void evicted() noexcept override {
    if (updater) updater->retire_all();
    updater.reset();
  }

  /// Those of its exec, or 0 if it has none.
  [[nodiscard]] std::size_t nodes() const noexcept;

  std::uint64_t id = unique_number();
  std::uint64_t next = 0;   ///< The one that took its place the last time.
  std::uint64_t round = 0;  ///< The last one in which it was in use.
  std::size_t ordinal = 0;
  bool next_again = false;  ///< The same one did the time before.

  // Of calls. The model is null while it waits, if it had to let go of what the calls own.
  std::optional<Updater> updater;
  CallGraphPtr model;
  Outline outline;
  std::vector<CallEdge> by_data;
  Variant variant;
  OperandIdentities operands;
  Reshaping reshaping = Reshaping::whole;
  bool draft = false;   ///< It is in pieces, and its shape has not come back, so it may be edited away.
  bool listed = false;  ///< The exec's steps are where they were when `operands` were listed.

  // Of a capture.
  std::shared_ptr<const void>
      arguments;  ///< A task's objects. One may wait, when it goes, for the exec to go.
  std::optional<CapturedExec> whole;
  std::vector<std::uint32_t> captured_outline;
  std::size_t captured_nodes = 0;
};

/// What puts back a known part that was given another shape.
struct Unsplice {
  Splice splice;
  Outline outline;
  std::vector<CallEdge> by_data;
};

/// What of a step takes one launch. Most steps are one part.
struct StepPart {
  enum class Form : unsigned char {
    calls,
    captured,
    direct,    ///< One call that goes straight to the stream.
    pageable,  ///< The same, since it touches pageable memory.
  };

  Form form = Form::calls;
  CallLog calls;
  Captured captured;
  Op direct;

  // From `StepExecCache::update` on.
  StepExec* known = nullptr;
  std::optional<CallGraphPtr> displaced;  ///< The model, if it was replaced instead of edited.
  std::optional<Unsplice> unsplice;

  /// Lets go of what only recording and `StepExecCache::undo` need.
  void settle() noexcept {
    calls.restart(nullptr);
    displaced.reset();
    unsplice.reset();
  }
};

/// Adds the figures of one more update. The dearer route stands.
void add_to(UpdateReport& report, UpdateReport more) noexcept;

/// A recorder's execs: those of its last step, and the cached ones.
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

  [[nodiscard]] std::size_t task_captures() const noexcept { return tasks_.captures_made(); }
  [[nodiscard]] CacheStats cache_stats() const noexcept { return cache_.stats(); }
  void count_step(Route route) noexcept { cache_.count(route == Route::partial ? Route::rebuilt : route); }

 private:
  /// The most recently used for which `wanted` holds, or null.
  template <class Wanted>
  StepExec* find(std::size_t ordinal, const Wanted& wanted) const;
  StepExec& add(std::size_t ordinal);
  StepExec& use(StepExec& known);
  void put_aside(std::unique_ptr<StepExec> known) noexcept;
  [[nodiscard]] CacheBound bound() const noexcept;
  StepExec& choose(StepPart& part, std::size_t ordinal);
  StepExec& add_calls(const Outline& outline, std::vector<CallEdge> by_data, std::size_t ordinal,
                      Reshaping reshaping);
  void renew(StepExec& known) noexcept;
  StepExec& for_new_shape(StepPart& part, std::vector<CallEdge> by_data, std::size_t ordinal);
  [[nodiscard]] bool was_edited_away(const Outline& outline) const;
  [[nodiscard]] bool edit_draft(StepExec& draft, StepPart& part, std::vector<CallEdge>& by_data);
  Unsplice reshape(StepExec& known, Unsplice to);
  void hash_work(const CallLog& calls);
  void check_tasks_with_objects(const CallLog& calls);
  std::uint64_t shape_of_task(std::uint32_t position, const Work& call);  ///< Throws if it is refused.
  void hash_shape(const CallLog& calls, const StepExec* like);
  [[nodiscard]] bool deserves_own_exec(CallLog& calls, const StepExec& other);
  void check_operands(StepExec& known, UpdateReport& report);
  UpdateReport update_calls(StepPart& part, std::size_t ordinal);
  UpdateReport update_captured(StepPart& part, std::size_t ordinal);
  [[nodiscard]] Rebinding rebinding() const noexcept;

  Backend& backend_;
  Location location_;
  RecorderOptions options_;
  Cutting cutting_;
  RememberedTasks tasks_;
  Variant variant_;  // Of the calls that are being updated.
  std::unordered_set<std::uint64_t> work_seen_;
  std::unordered_map<std::uint64_t, std::size_t> edited_away_;  // The number of the edit, by outline.
  std::size_t edits_ = 0;
  std::size_t most_parts_ = 1;  // That one step has had.
  // By the position of the part in its step: the exec of the last step, and then any other of this step.
  std::vector<std::vector<std::unique_ptr<StepExec>>> in_use_;
  TopologyCache<StepExec> cache_;
  std::uint64_t round_ = 1;
};

}  // namespace cudag::detail
