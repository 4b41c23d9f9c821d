#pragma once

#include <cudag/cudag.hpp>

#include "all_reduce/trainer.hpp"

namespace example {

class Training {
 public:
  explicit Training(const Trainer& t) : stream_{t.stream} {
    const auto all_reduce = [&](cudaStream_t stream, const float* gradient, float* mean) {
      t.all_reduce(stream, gradient, mean);
    };
    const auto gradient = g_.for_each(weight_count, Gradient{}, t.rank, t.weights, t.gradient);
    const auto learn = g_.for_each(weight_count, Learn{}, rate_, t.mean, t.weights);
    gradient >> g_.capture(all_reduce, t.gradient, t.mean) >> learn;
  }

  void step(float rate) {
    rate_.set(rate);
    exec_.launch(g_, stream_);
  }

 private:
  cudag::Stream stream_;
  cudag::Param<float> rate_{0};
  cudag::GraphDef g_;
  cudag::GraphExec exec_;
};

}  // namespace example
