#pragma once

#include "record/adaptive.hpp"
#include "record/buffer_keep_alive.hpp"
#include "record/step_exec_cache.hpp"

namespace cudag::detail {

/// Puts the parts of a recorder's steps in its stream.
class StepLauncher {
 public:
  StepLauncher(const Stream& stream, const RecorderOptions& options, Backend& backend, StepExecCache& execs,
               BufferKeepAlive& keep_alive, Adaptive* adaptive)
      : stream_{stream},
        location_{stream.location()},
        options_{options},
        backend_{backend},
        execs_{execs},
        keep_alive_{keep_alive},
        adaptive_{adaptive} {}

  /// Launches `parts`, which come after `first` others of their step, and adds their updates to `report`.
  /// Nothing is launched unless all have been updated. The stack beyond `frame` is gone.
  void launch(std::span<StepPart> parts, std::size_t first, std::uintptr_t frame, UpdateReport& report);

  /// Comes before the first of some calls that go straight to the stream.
  void begin_direct();
  /// Queues a call that is not symbolic.
  void run_directly(Op& call);
  /// Calls a function with no capture, in the stream of `options` or else the recorder's.
  void run_directly(const CaptureOptions& options, const Work& call);

  /// Whether work has been queued that the back end's last launch does not cover yet. `mark` makes it do so.
  [[nodiscard]] bool is_unmarked() const noexcept { return unmarked_; }
  void mark();
  /// Notes that the user's function may queue more.
  void expect_more() noexcept { unmarked_ = true; }
  /// If the work that is not marked uses nothing that cudag must keep alive, leaves it so and returns true.
  [[nodiscard]] bool skip_mark() noexcept {
    if (!unmarked_ || keeps_alive_) return false;
    unmarked_ = false;
    return true;
  }

  /// Waits for the execs that write these bytes, and for the recorder's own launches if one may have a host
  /// node.
  void wait_for_writers(ByteRange pageable);

 private:
  void prepare(StepPart& part, std::size_t ordinal, std::uintptr_t frame, UpdateReport& report);
  void check_pointers(std::span<const StepPart> parts) const;
  void update(StepPart& part, std::size_t ordinal, UpdateReport& report);
  void queue(std::span<StepPart> parts);
  void queue_batched(const CallLog& calls);
  void queue_call(const Work& work);
  void mark_entered();

  const Stream& stream_;
  Location location_;
  const RecorderOptions& options_;
  Backend& backend_;
  StepExecCache& execs_;
  BufferKeepAlive& keep_alive_;
  Adaptive* adaptive_;
  bool unmarked_ = false;
  bool keeps_alive_ = false;  // Work that is not marked uses something that is released once it has ended.
  bool host_work_ = false;    // A host node has been launched that may not have run yet.
};

/// Throws `Errc::foreign_node` if a call takes a graph buffer or a condition.
void refuse_graph_symbols(const Op& op);

}  // namespace cudag::detail
