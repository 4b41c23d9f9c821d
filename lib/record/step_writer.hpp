#pragma once

#include "memory/staging.hpp"
#include "order/footprint.hpp"
#include "record/buffer_keep_alive.hpp"
#include "record/intercepted_capture.hpp"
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

/// Turns a recorder's calls and captures into the parts of a step.
class StepWriter {
 public:
  /// `stream` is the recorder's.
  StepWriter(const Stream& stream, const RecorderOptions& options, const StepExecCache& execs,
             BufferKeepAlive& keep_alive, RawAllocations& raw);

  /// Both may change `op`. `owner` is as for `CallLog::add`.
  void add(Op& op, const ResourcePtr* owner = nullptr) {
    keep_alive_.keep(op);
    if (priority_ != 0) inherit_priority(op);
    calls().add(op, owner);
  }
  void add_direct(Op& op, StepPart::Form form, const ResourcePtr* owner = nullptr);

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

  /// Calls the function of `call` in a capture of `stream`, or of a private one. The stack beyond `frame` is
  /// then gone. `before_snapshot` is as for `InterceptedCapture`. Returns true if the work records or waits
  /// for an external event.
  bool capture(const Op& call, std::optional<CUstream> stream, const CaptureOptions& options,
               std::uintptr_t frame, std::function<void(ByteRange)> before_snapshot);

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
  void clear() noexcept;

 private:
  CallLog& calls() { return calls_ != nullptr ? *calls_ : open_calls(); }
  CallLog& open_calls();
  [[nodiscard]] std::span<const StepPart> pending_parts() const noexcept {
    return parts_.all().subspan(finished_);
  }
  void check_captured(const CaptureSummary& summary, const InterceptedCapture& intercepted,
                      const CaptureOptions& options, std::uintptr_t frame);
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
  DivertedLaunches diverted_{device_, priority_, functions_};
  Op scratch_op_;
  StagingBlock staging_;  // Holds the read-backs of each step.
  std::size_t staged_ = 0;
};

}  // namespace cudag::detail
