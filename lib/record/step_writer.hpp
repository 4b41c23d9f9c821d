#pragma once

#include "memory/staging.hpp"
#include "order/footprint.hpp"
#include "record/adaptive.hpp"
#include "record/buffer_keep_alive.hpp"
#include "record/intercepted_capture.hpp"
#include "record/launch_relay.hpp"
#include "record/param_values.hpp"
#include "record/step_exec_cache.hpp"
#include "record/step_watch.hpp"

namespace cudag::detail {

/// The parts of one step. Those that were dropped keep their storage for the next.
class StepParts {
 public:
  [[nodiscard]] std::span<StepPart> all() noexcept { return {parts_.data(), count_}; }
  [[nodiscard]] std::span<const StepPart> all() const noexcept { return {parts_.data(), count_}; }

  StepPart& add(StepPart::Form form);
  void clear() noexcept;

 private:
  std::vector<StepPart> parts_;
  std::size_t count_ = 0;
};

/// The priority of a device's stream, and 0 on the host.
int priority_of(const Stream& stream);

/// Turns a recorder's calls and captures into the parts of a step.
class StepWriter {
 public:
  /// `stream` is the recorder's. `adaptive` is null unless the recorder chooses between the stream and
  /// graphs.
  StepWriter(const Stream& stream, const RecorderOptions& options, const StepExecCache& execs,
             BufferKeepAlive& keep_alive, RawAllocations& raw, Adaptive* adaptive);

  /// Both may change `op`. `owner` is as for `CallLog::add`.
  void add(Op& op, const ResourcePtr* owner = nullptr) {
    keep_alive_.keep(op);
    if (priority_ != 0) inherit_priority(op);
    calls().add(op, owner);
  }
  /// Adds a call that takes pageable memory, as a part of its own.
  void add_pageable(Op& op);
  void add_replay(std::shared_ptr<Replay> replay);

  /// How many calls the last part has, if it is open and a stream could take them.
  [[nodiscard]] std::size_t batchable_calls() const noexcept {
    return calls_ != nullptr && calls_->can_be_batched() ? calls_->size() : 0;
  }

  /// Adds a call that has its launch configuration, if it differs from the expected one in its fields at
  /// most.
  [[nodiscard]] bool add_if_expected(const PlainCall& call) {
    const Op* was = calls_ != nullptr ? calls_->expected() : nullptr;
    if (was == nullptr || was->subject.get() != &call.routine || was->kind != NodeKind::kernel ||
        was->device != Op::inherited_device || was->fields.size() != call.fields.size() ||
        was->bindings.size() != call.buffers.size()) {
      return false;
    }
    const Binding* binding = was->bindings.data();
    for (const auto& [slice, site] : call.buffers) {
      if (binding->argument != site.argument || binding->access != site.access ||
          binding->form != Binding::Form::owner || binding->bytes != slice->bytes ||
          binding->offset != slice->offset() || !keep_alive_.renew(*binding->source, *slice->memory)) {
        return false;
      }
      ++binding;
    }
    if (priority_ != 0) inherit_priority(call.fields.data());
    calls_->add_kernel_like(*was, call.fields.data());
    return true;
  }

  struct AddedChild {
    bool changed;  ///< The copy is new, or its `Param`s have other values than before.
    bool uses_events;
  };
  /// Adds a copy of `graph`.
  AddedChild add_child(const GraphDef& graph);

  /// Finds pinned memory for a copy to `target`, if there is room. The same step gets the same addresses each
  /// time. The device must be current.
  [[nodiscard]] std::optional<ReadBack> stage_read_back(std::byte* target, std::size_t bytes);
  /// Adds `copy`, which writes the staged memory of `read_back`.
  void add_read_back(Op& copy, const ReadBack& read_back);

  /// What a capture asks of its recorder.
  struct CaptureHooks {
    std::function<void(ByteRange)> before_snapshot;  ///< As for `InterceptedCapture`.
    /// Launches the parts so far, in the middle of the capture. It may be empty.
    std::function<void()> launch;
    /// Follows `launch` if the rest of the function is to run with no capture.
    std::function<void()> go_direct;
  };

  /// Calls the function of `call` in a capture of `stream`, or of a private one. The stack beyond `frame` is
  /// then gone. Returns true if the work must be launched before the program goes on.
  bool capture(const Op& call, std::optional<CUstream> stream, const CaptureOptions& options,
               std::uintptr_t frame, CaptureHooks hooks);

  /// Captures the function in the same way, but adds nothing, and instantiates the work for
  /// `Recorder::replay`.
  [[nodiscard]] std::shared_ptr<Replay> capture_to_replay(const Op& call, std::optional<CUstream> stream,
                                                          const CaptureOptions& options,
                                                          std::uintptr_t frame);

  /// Relays the launches in `stream` while the result exists. The recorder must be adaptive.
  [[nodiscard]] LaunchRelay::Open relay(CUstream stream);

  /// Whether there are calls that `finish` has not given yet.
  [[nodiscard]] bool has_pending() const noexcept {
    return first_capture_.owner || parts_.all().size() > finished_;
  }
  /// Returns the memory that the pending calls use, with that of a capture which is open.
  [[nodiscard]] Footprint pending_footprint();
  /// Whether a pending call may write these bytes of pageable memory.
  [[nodiscard]] bool may_write(ByteRange bytes);

  /// Ends the last part. The parts hold until the next call is added.
  StepParts& finish();
  /// Drops the parts so far, which have all been launched without an exec.
  void drop_finished() noexcept;
  void clear() noexcept;

  [[nodiscard]] std::size_t diverted_launches() const noexcept {
    return diverted_count_ + (relay_ ? relay_->launches() : 0);
  }
  [[nodiscard]] std::size_t captured_launches() const noexcept { return captured_count_; }

 private:
  CallLog& calls() { return calls_ != nullptr ? *calls_ : open_calls(); }
  CallLog& open_calls();
  [[nodiscard]] std::span<const StepPart> pending_parts() const noexcept {
    return parts_.all().subspan(finished_);
  }
  void check_captured(const CaptureSummary& summary, std::span<const InterceptedCapture::Snapshot> snapshots,
                      const CaptureOptions& options, std::uintptr_t frame);
  /// Adds what a capture has queued since it began or was cut. Returns whether it has to be launched at once.
  /// `objects` is what the captured function owns, or null.
  bool add_section(OwnedGraph graph, const std::shared_ptr<const void>& objects,
                   const InterceptedCapture& intercepted, const CaptureOptions& options,
                   std::uintptr_t frame);
  void keep_empty_graph(OwnedGraph graph);
  [[nodiscard]] std::size_t cut_weight(std::size_t cuts) const noexcept;
  [[nodiscard]] std::shared_ptr<Embedded> copy_to_embed(const GraphDef& graph);
  [[nodiscard]] std::vector<ReadBack> stage_read_backs(Captured& captured);
  void place_first_capture();
  void add_captured(Captured captured);
  void add_whole(Captured captured);
  void add_diverted();
  [[nodiscard]] bool add_as_calls(const Captured& captured);
  void inherit_priority(Op& op) const noexcept;
  void inherit_priority(std::byte* kernel_fields) const noexcept;

  /// Adds the vertices of `dag` as one call. `write(i, op)` fills in a blank op, and gives its subject if the
  /// op does not own it.
  template <class Write>
  void add_fragment(const Dag& dag, const Write& write);

  const RecorderOptions& options_;
  const StepExecCache& execs_;
  BufferKeepAlive& keep_alive_;
  RawAllocations& raw_;
  Adaptive* adaptive_;
  int device_;  // Negative on the host.
  int priority_;
  StepParts parts_;
  std::size_t finished_ = 0;  // How many parts `finish` has given.
  // The positions of the pending parts that may write pageable memory, among the first `sorted_` parts.
  std::vector<std::size_t> host_writers_;
  std::size_t sorted_ = 0;
  std::optional<CUstream> capturing_;
  PrivateParams private_params_;
  CallLog* calls_ = nullptr;  // The log of the last part, while that part is open.
  Captured first_capture_;    // A capture that begins the step stays unread unless other calls follow.
  CapturedFunctions functions_;
  LaunchChecks checks_{device_, functions_};
  DivertedLaunches diverted_{device_, priority_, checks_};
  std::optional<LaunchRelay> relay_;
  GraphUses graph_uses_;
  std::shared_ptr<std::vector<OwnedGraph>>
      empty_graphs_;              // Those of captures whose launches were all diverted.
  bool has_empty_graph_ = false;  // This step has added to those.
  Op scratch_op_;
  StagingBlock staging_;  // Holds the read-backs of each step.
  std::size_t staged_ = 0;
  std::size_t diverted_count_ = 0;
  std::size_t captured_count_ = 0;
};

}  // namespace cudag::detail
