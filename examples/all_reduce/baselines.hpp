#pragma once

#include <array>

#include "all_reduce/trainer.hpp"

namespace example {

struct StreamTraining {
  const Trainer& t;

  void step(float rate) const {
    cudaStream_t stream = t.stream.native_handle();
    queue_for_each(stream, weight_count, Gradient{}, t.rank, t.weights.data(), t.gradient.data());
    t.all_reduce(stream, t.gradient.data(), t.mean.data());
    queue_for_each(stream, weight_count, Learn{}, rate, t.mean.data(), t.weights.data());
  }
};

/// Captures one step, and sets the rate in its last node.
class HandWrittenTraining {
 public:
  explicit HandWrittenTraining(const Trainer& t) : stream_{t.stream.native_handle()} {
    graph_ = capture_raw(stream_, [&] {
      StreamTraining{t}.step(0);
      learn_ = last_captured(stream_);
    });
    exec_ = instantiate_raw(graph_);
    check(cudaGraphKernelNodeGetParams(learn_, &params_));
  }

  void step(float rate) const {
    void* const* old = params_.kernelParams;
    std::array<void*, 5> arguments{old[0], old[1], &rate, old[3], old[4]};
    cudaKernelNodeParams params = params_;
    params.kernelParams = arguments.data();
    check(cudaGraphExecKernelNodeSetParams(exec_.get(), learn_, &params));
    check(cudaGraphLaunch(exec_.get(), stream_));
  }

 private:
  cudaStream_t stream_;
  RawGraph graph_;
  RawExec exec_;
  cudaGraphNode_t learn_ = nullptr;
  cudaKernelNodeParams params_{};
};

}  // namespace example
