#pragma once

#include <vector>

#include "common/blas.hpp"
#include "decoder/kernels.hpp"

namespace example {

struct RandomWeight {
  __device__ void operator()(std::size_t i, std::size_t seed, float scale, half* weights) const {
    weights[i] = scale * noise(seed + i);
  }
};

/// A transformer with random weights, as ordinary stream code that knows nothing of graphs.
class Model {
 public:
  Model() {
    for (int i = 0; i < layers; ++i) {
      layers_.push_back({random(width, width), random(width, width), random(width, width),
                         random(width, width), random(hidden_width, width), random(hidden_width, width),
                         random(width, hidden_width)});
    }
  }

  /// Queues one token for each of the first `batch` rows. `stream` must be the model's own.
  template <class Position, class Cache>
  void forward(cudaStream_t stream, int batch, Position position, Cache cache) const {
    const auto normalize = [&] {
      add_and_normalize<<<batch, width, 0, stream>>>(residual_.data(), delta_.data(), x_.data());
    };
    const dim3 each_head(heads, batch);
    embed<<<batch, width, 0, stream>>>(sequences_.data(), embedding_.weights.data(), residual_.data(),
                                       delta_.data(), position);
    for (int i = 0; i < layers; ++i) {
      const Layer& layer = layers_[i];
      normalize();
      multiply(layer.query, x_, query_, batch);
      multiply(layer.key, x_, key_, batch);
      multiply(layer.value, x_, value_, batch);
      rotate_and_append<<<each_head, warp, 0, stream>>>(pairs(query_), pairs(key_), pairs(value_), i,
                                                        position, cache);
      attend<<<each_head, dim3(warp, attention_warps), 0, stream>>>(sequences_.data(), pairs(query_),
                                                                    pairs(x_), i, position, cache);
      multiply(layer.out, x_, delta_, batch);
      normalize();
      multiply(layer.gate, x_, gate_, batch);
      multiply(layer.up, x_, up_, batch);
      queue_for_each(stream, batch * std::size_t{hidden_width}, Gate{}, gate_.data(), up_.data());
      multiply(layer.down, up_, delta_, batch);
    }
    normalize();
    multiply(head_, x_, logits_, batch);
    pick<<<batch, width, 0, stream>>>(logits_.data(), sequences_.data(), picks_.data(), position);
    check(cudaGetLastError());
  }

  [[nodiscard]] const cudag::Stream& stream() const { return stream_; }

  /// What the last finished step picked for `row`.
  [[nodiscard]] Pick picked(int row) const { return picks_.data()[row]; }

 protected:
  using Halves = cudag::Buffer<half>;
  struct Matrix {
    int outputs;
    int inputs;
    Halves weights;
  };
  struct Layer {
    Matrix query, key, value, out, gate, up, down;
  };

  static half2* pairs(const Halves& buffer) { return reinterpret_cast<half2*>(buffer.data()); }

  [[nodiscard]] Halves activations(int n) const { return {device_, largest_batch * n}; }

  Matrix random(int outputs, int inputs) {
    const Halves weights{device_, outputs * inputs};
    queue_for_each(stream_.native_handle(), weights.size(), RandomWeight{}, weight_count_,
                   std::sqrt(3.0F / static_cast<float>(inputs)), weights.data());
    weight_count_ += weights.size();
    return {outputs, inputs, weights};
  }

  static cublasStatus_t product(cudaStream_t /*the_handles*/, cublasHandle_t blas, const half* weights,
                                const half* in, half* out, int outputs, int inputs, int batch) {
    const float one = 1;
    const float zero = 0;
    return cublasGemmEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, outputs, batch, inputs, &one, weights, CUDA_R_16F,
                        inputs, in, CUDA_R_16F, inputs, &zero, out, CUDA_R_16F, outputs, CUBLAS_COMPUTE_32F,
                        CUBLAS_GEMM_DEFAULT);
  }

  void multiply(const Matrix& matrix, const Halves& in, const Halves& out, int batch) const {
    check(product(nullptr, blas_.get(), matrix.weights.data(), in.data(), out.data(), matrix.outputs,
                  matrix.inputs, batch));
  }

  cudag::Device device_ = cudag::Device::current();
  cudag::Stream stream_{device_};
  Blas blas_{stream_};

  std::size_t weight_count_ = 0;
  Matrix embedding_ = random(vocabulary, width);
  Matrix head_ = random(vocabulary, width);
  std::vector<Layer> layers_;

  cudag::Buffer<Sequence> sequences_{device_, std::vector<Sequence>(largest_batch)};
  cudag::Buffer<Pick> picks_{cudag::Host{}, largest_batch};
  cudag::Buffer<float> residual_{device_, largest_batch* width};
  Halves x_ = activations(width);
  Halves delta_ = activations(width);
  Halves query_ = activations(width);
  Halves key_ = activations(width);
  Halves value_ = activations(width);
  Halves gate_ = activations(hidden_width);
  Halves up_ = activations(hidden_width);
  Halves logits_ = activations(vocabulary);
};

}  // namespace example
