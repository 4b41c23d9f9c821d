#pragma once

#include <span>

#include "driver/owned_graph.hpp"

namespace cudag::detail {

/// The driver's exec of a captured graph that cudag has not read. The device must be current.
class CapturedExec {
 public:
  CapturedExec(CUgraph graph, int device);

  /// Returns false if the driver refuses. The exec must then not be launched before an update succeeds.
  [[nodiscard]] bool update(CUgraph graph);

  /// `outliving` are the addresses that the launch leaves allocated. If there are any, the exec must never be
  /// updated, and is kept until they have been freed.
  void launch(CUstream stream, std::span<const CUdeviceptr> outliving);

 private:
  std::shared_ptr<CUgraphExec_st> exec_;
  int device_;
  bool conditional_;
  bool uploaded_ = false;
};

}  // namespace cudag::detail
