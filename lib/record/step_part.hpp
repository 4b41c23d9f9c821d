#pragma once

#include "capture/capture_summary.hpp"
#include "capture/read_graph.hpp"
#include "record/call_log.hpp"

namespace cudag::detail {

struct StepExec;

/// The driver's graph of one capture.
struct Captured {
  std::shared_ptr<NativeOwner> owner;
  CaptureSummary summary;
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
    direct,    ///< One call that goes straight to the stream.
    pageable,  ///< One call that goes straight to the stream because it touches pageable memory.
  };

  Form form = Form::calls;
  CallLog calls;
  Captured captured;
  Op direct;

  // `StepExecCache::update` sets these.
  StepExec* exec = nullptr;
  std::optional<CallGraphPtr> displaced;  ///< The exec's old model, if it was replaced instead of edited.
  std::optional<Unsplice> unsplice;

  /// Releases what only recording and `StepExecCache::undo` need.
  void settle() noexcept {
    calls.restart(nullptr);
    displaced.reset();
    unsplice.reset();
  }
};

}  // namespace cudag::detail
