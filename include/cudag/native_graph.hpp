#pragma once

#include <driver_types.h>

#include <cudag/detail/api.hpp>
#include <memory>

namespace cudag {

namespace detail {
class FaultBox;
}

/// A driver graph that owns what its nodes use, from `GraphDef::to_native`. Clones and execs that
/// are made from it share that ownership.
class CUDAG_API NativeGraph {
 public:
  NativeGraph(NativeGraph&& other) noexcept;
  NativeGraph& operator=(NativeGraph&& other) noexcept;
  ~NativeGraph();

  [[nodiscard]] cudaGraph_t native_handle() const noexcept { return graph_; }

  /// Hands the graph to the caller, who must destroy it.
  [[nodiscard]] cudaGraph_t release() noexcept;

  /// Rethrows the first exception that a host callable has thrown since the last call.
  void rethrow_host_error() const;

 private:
  friend class GraphDef;
  NativeGraph(cudaGraph_t graph, std::shared_ptr<detail::FaultBox> faults) noexcept;

  cudaGraph_t graph_;
  std::shared_ptr<detail::FaultBox> faults_;
};

}  // namespace cudag
