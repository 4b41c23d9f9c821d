#pragma once

#include <map>

#include "decoder/model.hpp"

namespace example {

struct StreamDecoder {
  const Model& model;

  void step(int batch, int position, const cudag::Buffer<half>& cache) const {
    model.forward(model.stream().native_handle(), batch, position, cache.data());
  }
};

/// Captures each token again, updates the exec from that, and instantiates if the driver refuses.
/// An exec for each batch size spares it the refusals that a change of batch would bring.
class RecapturingDecoder {
 public:
  explicit RecapturingDecoder(const Model& model) : model_{model} {}

  void step(int batch, int position, const cudag::Buffer<half>& cache) {
    cudaStream_t stream = model_.stream().native_handle();
    RawGraph graph = capture_raw(stream, [&] { model_.forward(stream, batch, position, cache.data()); });
    RawExec& exec = by_batch_[batch];
    cudaGraphExecUpdateResultInfo outcome{};
    if (!exec || cudaGraphExecUpdate(exec.get(), graph.get(), &outcome) != cudaSuccess) {
      static_cast<void>(cudaGetLastError());
      exec = instantiate_raw(graph);
    }
    check(cudaGraphLaunch(exec.get(), stream));
  }

 private:
  const Model& model_;
  std::map<int, RawExec> by_batch_;
};

/// A kernel argument that is read from device memory.
template <class T>
struct Indirect {
  const T* where;
  __device__ operator T() const { return *where; }
};

struct Progress {
  int position;
  half* cache;
};

static __global__ void set_progress(Progress* progress, Progress value) { *progress = value; }
static __global__ void advance(Progress* progress) { ++progress->position; }

/// The least that a host can do. The kernels are rewritten to read the position and the cache's
/// address from device memory, and the graph advances the position itself, so it is never updated.
class HandWrittenDecoder {
 public:
  explicit HandWrittenDecoder(const Model& model) : model_{model} {}

  void step(int batch, int position, const cudag::Buffer<half>& cache) {
    cudaStream_t stream = model_.stream().native_handle();
    Progress* progress = on_device_.data();
    if (position != expected_.position || cache.data() != expected_.cache)
      set_progress<<<1, 1, 0, stream>>>(progress, {position, cache.data()});
    expected_ = {position + 1, cache.data()};

    RawExec& exec = by_batch_[batch];
    if (!exec) {
      exec = instantiate_raw(capture_raw(stream, [&] {
        model_.forward(stream, batch, Indirect<int>{&progress->position}, Indirect<half*>{&progress->cache});
        advance<<<1, 1, 0, stream>>>(progress);
      }));
    }
    check(cudaGraphLaunch(exec.get(), stream));
  }

 private:
  const Model& model_;
  cudag::Buffer<Progress> on_device_{model_.stream().location(), 1};
  Progress expected_{};
  std::map<int, RawExec> by_batch_;
};

}  // namespace example
