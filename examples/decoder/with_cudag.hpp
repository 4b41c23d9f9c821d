#pragma once

#include <cudag/cudag.hpp>
#include <map>

#include "decoder/model.hpp"

namespace example {

class Decoder {
 public:
  Decoder(const Model& model, cudag::ExecOptions options) : model_{model}, options_{options} {}

  void step(int batch, int position, const cudag::Buffer<half>& cache) {
    position_.set(position);
    cache_.set(cache);
    if (!by_batch_.contains(batch)) by_batch_.emplace(batch, prepare(batch));
    auto& [graph, exec] = by_batch_.at(batch);
    exec.update(graph, cudag::in_place);
    exec.launch(model_.stream());
  }

 private:
  using Prepared = std::pair<cudag::GraphDef, cudag::GraphExec>;

  Prepared prepare(int batch) const {
    const auto forward = [&](cudaStream_t stream, int position, half* cache) {
      model_.forward(stream, batch, position, cache);
    };
    const cudag::GraphDef graph;
    graph.capture({.stream = model_.stream()}, forward, cudag::passed_on(position_), cache_);
    return {graph, graph.instantiate(model_.stream().location(), options_)};
  }

  const Model& model_;
  cudag::ExecOptions options_;
  cudag::Param<int> position_{0};
  cudag::Param<cudag::Buffer<half>> cache_{cudag::Buffer<half>{}};
  std::map<int, Prepared> by_batch_;
};

}  // namespace example
