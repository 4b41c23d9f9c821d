#pragma once

// Plain CUDA for the libraries that the pipelines call, and for their baselines.

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <source_location>
#include <stdexcept>
#include <string>
#include <type_traits>

namespace example {

/// Throws unless `status`, from CUDA, one of its libraries or MPI, means success.
template <class Status>
void check(Status status, std::source_location where = std::source_location::current()) {
  if (status == Status{}) return;
  std::string cause = "status " + std::to_string(status);
  if constexpr (std::is_same_v<Status, cudaError_t>) cause = cudaGetErrorString(status);
  throw std::runtime_error{std::string{"the call at "} + where.file_name() + ":" +
                           std::to_string(where.line()) + " failed: " + cause};
}

template <auto destroy>
struct Destroy {
  template <class T>
  void operator()(T* handle) const {
    destroy(handle);
  }
};

template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<destroy>>;

/// Owns the handle that `make(&handle, args...)` gives.
template <class Owner, class Make, class... A>
Owner create(Make make, A... args) {
  typename Owner::pointer handle = nullptr;
  check(make(&handle, args...));
  return Owner{handle};
}

using RawGraph = Owned<cudaGraph_t, cudaGraphDestroy>;
using RawExec = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

/// The graph of what `queue()` puts in `stream`.
template <class F>
RawGraph capture_raw(cudaStream_t stream, F queue) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  queue();
  return create<RawGraph>([stream](cudaGraph_t* graph) { return cudaStreamEndCapture(stream, graph); });
}

/// The node that was captured last in `stream`.
inline cudaGraphNode_t last_captured(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  check(cudaStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &nodes, &edges, &count));
  if (count != 1) throw std::runtime_error{"the capture does not end in one node"};
  return *nodes;
}

inline RawExec instantiate_raw(const RawGraph& graph) {
  return create<RawExec>(cudaGraphInstantiateWithFlags, graph.get(), 0ULL);
}

inline constexpr unsigned element_block = 256;

template <class F, class... A>
__global__ void each_element(std::size_t n, F f, A... args) {
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) f(i, args...);
}

/// What `GraphDef::for_each` is to a graph, for a plain stream.
template <class F, class... A>
void queue_for_each(cudaStream_t stream, std::size_t n, F f, A... args) {
  each_element<<<(n + element_block - 1) / element_block, element_block, 0, stream>>>(n, f, args...);
  check(cudaGetLastError());
}

/// A number in [-1, 1) that looks random and depends on `i` alone.
__host__ __device__ inline float noise(std::size_t i) {
  for (int round = 0; round < 2; ++round) {
    i = (i + 1) * 0x9e3779b97f4a7c15ULL;
    i ^= i >> 29U;
  }
  return static_cast<float>(i >> 40U) * 0x1p-23F - 1.0F;
}

}  // namespace example
