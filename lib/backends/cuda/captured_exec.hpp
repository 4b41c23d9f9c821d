#pragma once

#include <span>

#include "driver/owned_graph.hpp"

namespace cudag::detail {

/// The driver's exec of a captured graph that cudag has not read. The device must be current.
class CapturedExec {
 public:
  CapturedExec(CUgraph graph, int device);

  /// Whether the driver made it run `graph`. If not, it is not to be launched before an update succeeds.
  [[nodiscard]] bool update(CUgraph graph);

  /// `outliving` are the addresses that the launch leaves allocated. If there are any, the exec must never be
  /// updated, and it lasts until they have been freed. Otherwise the driver would give their memory to
  /// other allocations too.
  void launch(CUstream stream, std::span<const CUdeviceptr> outliving);

  /// Lets go of some of those execs whose memory has been freed.
  static void release_freed();

 private:
  std::shared_ptr<CUgraphExec_st> exec_;
  int device_;
  bool conditional_;
  bool uploaded_ = false;
};

}  // namespace cudag::detail
