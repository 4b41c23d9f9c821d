#pragma once

#include "backends/cuda/captured_exec.hpp"
#include "capture/capture_summary.hpp"
#include "capture/read_graph.hpp"
#include "record/call_log.hpp"
#include "record/captured_transfers.hpp"

namespace cudag::detail {

struct StepExec;

/// The driver's graph of one capture.
struct Captured {
  std::shared_ptr<NativeOwner> owner;
  CaptureSummary summary;
  mutable std::vector<ReplacedTransfer> replaced;  ///< Empty again once `restore_transfers` has been called.
  std::uint64_t kernels = 0;                       ///< A hash of which kernels the graph launches, or 0.
};

/// The work of one key of `Recorder::replay`.
struct Replay {
  Captured captured;
  CapturedExec exec;
  std::vector<std::uintptr_t>
      addresses;  ///< The words among its arguments and operands that may be addresses.
};

/// A copy to pageable memory that the graph makes to pinned memory. The host moves the bytes on once it has
/// waited.
struct ReadBack {
  std::byte* target;
  std::byte* staged;
  std::size_t bytes;

  [[nodiscard]] ByteRange written() const noexcept { return {address(target), address(target) + bytes}; }
};

/// What restores a draft that was spliced to another topology.
struct Unsplice {
  Splice splice;
  Outline outline;
  std::vector<CallEdge> by_data;
};

/// The part of a step that takes one launch. Most steps are one part.
struct StepPart {
  enum class Form : unsigned char {
    calls,
    captured,
    replayed,
    pageable,  ///< One call that goes straight to the stream because it touches pageable memory.
  };

  Form form = Form::calls;
  CallLog calls;
  Captured captured;
  std::shared_ptr<Replay> replay;
  Op direct;
  /// Set once `ExecAdmission` has been asked about the part, to the hash that it was asked with.
  std::optional<std::uint64_t> work;
  bool batched = false;              ///< The calls run through the `LaunchBatcher`, and get no exec.
  std::vector<ReadBack> read_backs;  ///< The part ends with these, since a stream would have waited at them.

  // `StepExecCache::update` sets these.
  StepExec* exec = nullptr;
  std::optional<CallGraphPtr> displaced;  ///< The exec's old model, if it was replaced instead of edited.
  std::optional<Unsplice> unsplice;

  /// The driver's graph of a part that has one, or null.
  [[nodiscard]] const Captured* native() const noexcept {
    if (form == Form::replayed) return &replay->captured;
    return form == Form::captured ? &captured : nullptr;
  }

  /// Releases what only recording and `StepExecCache::undo` need. Batched calls have no exec to hold them.
  void settle() noexcept {
    if (!batched) calls.restart(nullptr);
    displaced.reset();
    unsplice.reset();
  }
};

}  // namespace cudag::detail
