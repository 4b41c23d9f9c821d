#include "record/step_exec.hpp"

#include "driver/stream_state.hpp"

namespace cudag::detail {

void CallsExec::launch(Backend& /*backend*/, const Stream& stream) {
  updater->launch(stream);
  // A task or an embedded graph copies pageable memory, and a stream would have finished that copy by now.
  if (operands.any_pageable()) wait_for(stream);
}

std::size_t CallsExec::node_count() const noexcept {
  std::size_t count = 0;
  for (const Program* program : programs()) count += program->nodes.size();
  return count;
}

bool CallsExec::put_aside(Backend& /*backend*/) noexcept {
  if (model && model->owns_resources()) {
    updater->release_resources();
    model.reset();
  }
  return node_count() > 0;
}

void CallsExec::evicted() noexcept {
  updater->retire_all();
  updater.reset();
}

UnreadCaptureExec::UnreadCaptureExec(std::size_t its_ordinal, const Captured& captured, int device)
    : StepExec{own_form, its_ordinal},
      arguments_{captured.owner->copies},
      exec_{captured.owner->graph.get(), device},
      outline_{captured.summary.outline},
      outliving_{captured.summary.outliving},
      node_count_{captured.summary.nodes.size()},
      kernels_{captured.kernels} {}

bool UnreadCaptureExec::update(const Captured& captured) {
  std::vector<CUdeviceptr> outliving = captured.summary.outliving;
  if (!exec_.update(captured.owner->graph.get())) return false;
  outliving_ = std::move(outliving);
  arguments_ = captured.owner->copies;
  kernels_ = captured.kernels;
  return true;
}

void UnreadCaptureExec::instantiate(const Captured& captured, int device) {
  std::vector<CUdeviceptr> outliving = captured.summary.outliving;
  exec_ = CapturedExec{captured.owner->graph.get(), device};
  outliving_ = std::move(outliving);
  arguments_ = captured.owner->copies;
  node_count_ = captured.summary.nodes.size();
}

void UnreadCaptureExec::launch(Backend& backend, const Stream& stream) {
  exec_.launch(Internals::raw(stream), outliving_);
  backend.mark(stream);
}

}  // namespace cudag::detail
