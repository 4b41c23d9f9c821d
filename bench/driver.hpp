#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <memory>
#include <stdexcept>
#include <string>

// The driver API for the baselines. It is looked up at run time, so that the program starts without it.
namespace bench {

template <class Function>
class DriverCall;

template <class... P>
class DriverCall<CUresult (*)(P...)> {
 public:
  constexpr DriverCall(const char* name, unsigned version) noexcept : name_{name}, version_{version} {}

  /// Throws unless the call succeeds.
  void operator()(P... args) {
    if (const CUresult result = attempt(args...); result != CUDA_SUCCESS) fail(result);
  }

  CUresult attempt(P... args) noexcept {
    if (address_ == nullptr) cudaGetDriverEntryPointByVersion(name_, &address_, version_, cudaEnableDefault);
    if (address_ == nullptr) return CUDA_ERROR_NOT_FOUND;
    return reinterpret_cast<CUresult (*)(P...)>(address_)(args...);
  }

 private:
  [[noreturn]] void fail(CUresult result) const {
    throw std::runtime_error{std::string{name_} + " gave error " + std::to_string(result)};
  }

  const char* name_;
  unsigned version_;
  void* address_ = nullptr;
};

#define BENCH_DRIVER_CALL(name, version) \
  inline constinit DriverCall<PFN_cu##name##_v##version> name { "cu" #name, version }

namespace cu {
BENCH_DRIVER_CALL(GraphAddDependencies, 12030);
BENCH_DRIVER_CALL(GraphAddKernelNode, 12000);
BENCH_DRIVER_CALL(GraphAddMemcpyNode, 10000);
BENCH_DRIVER_CALL(GraphAddNode, 12030);
BENCH_DRIVER_CALL(GraphConditionalHandleCreate, 12030);
BENCH_DRIVER_CALL(CtxGetCurrent, 4000);
BENCH_DRIVER_CALL(GraphCreate, 10000);
BENCH_DRIVER_CALL(GraphDestroy, 10000);
BENCH_DRIVER_CALL(GraphDestroyNode, 10000);
BENCH_DRIVER_CALL(GraphExecDestroy, 10000);
BENCH_DRIVER_CALL(GraphExecKernelNodeSetParams, 12000);
BENCH_DRIVER_CALL(GraphExecMemcpyNodeSetParams, 10020);
BENCH_DRIVER_CALL(GraphExecUpdate, 12000);
BENCH_DRIVER_CALL(GraphInstantiateWithFlags, 11040);
BENCH_DRIVER_CALL(GraphKernelNodeSetAttribute, 11000);
BENCH_DRIVER_CALL(GraphKernelNodeSetParams, 12000);
BENCH_DRIVER_CALL(GraphLaunch, 10000);
BENCH_DRIVER_CALL(GraphMemcpyNodeSetParams, 10000);
BENCH_DRIVER_CALL(GraphNodeSetEnabled, 11060);
BENCH_DRIVER_CALL(GraphRemoveDependencies, 12030);
BENCH_DRIVER_CALL(LaunchKernel, 4000);
BENCH_DRIVER_CALL(MemcpyDtoHAsync, 3020);
BENCH_DRIVER_CALL(MemsetD32Async, 3020);
BENCH_DRIVER_CALL(StreamBeginCapture, 10010);
BENCH_DRIVER_CALL(StreamEndCapture, 10000);
BENCH_DRIVER_CALL(StreamSynchronize, 2000);
}  // namespace cu

struct DriverDeleter {
  void operator()(CUgraph graph) const noexcept { cu::GraphDestroy.attempt(graph); }
  void operator()(CUgraphExec exec) const noexcept { cu::GraphExecDestroy.attempt(exec); }
};
using RawGraph = std::unique_ptr<CUgraph_st, DriverDeleter>;
using RawExec = std::unique_ptr<CUgraphExec_st, DriverDeleter>;

inline RawGraph empty_raw_graph() {
  CUgraph graph = nullptr;
  cu::GraphCreate(&graph, 0);
  return RawGraph{graph};
}

inline RawExec instantiate(const RawGraph& graph) {
  CUgraphExec exec = nullptr;
  cu::GraphInstantiateWithFlags(&exec, graph.get(), 0);
  return RawExec{exec};
}

inline void update_whole(const RawExec& exec, const RawGraph& graph) {
  CUgraphExecUpdateResultInfo info{};
  cu::GraphExecUpdate(exec.get(), graph.get(), &info);
}

/// Parameters for a one-dimensional launch of `kernel`, without its arguments.
template <class... P>
CUDA_KERNEL_NODE_PARAMS raw_launch(void (*kernel)(P...), unsigned grid = 1, unsigned block = 1) {
  CUDA_KERNEL_NODE_PARAMS params{};
  if (cudaGetFuncBySymbol(&params.func, reinterpret_cast<const void*>(kernel)) != cudaSuccess) {
    throw std::runtime_error{"the benchmark's kernels were not compiled for this card"};
  }
  params.gridDimX = grid;
  params.blockDimX = block;
  params.gridDimY = params.gridDimZ = params.blockDimY = params.blockDimZ = 1;
  return params;
}

}  // namespace bench
