#pragma once

#include "lower/passes.hpp"

namespace cudag::detail {

/// Answers the questions of the lowering passes from the driver. The device must be current.
class CudaFacts final : public LoweringFacts {
 public:
  CudaFacts(const Program& program, int device) noexcept : program_{program}, device_{device} {}

  KernelGain gain_as_kernel(ExecNodeIndex node) override;
  bool transfer_kernels_can_wait() override;
  EarlyStart early_start(ExecNodeIndex node) override;
  bool has_own_trigger(ExecNodeIndex node) override;
  bool may_fill_device(ExecNodeIndex node) override;
  bool crowds_device(ExecNodeIndex node) override;
  bool may_read_constants(ExecNodeIndex node) override;
  bool may_write_constants(ExecNodeIndex node) override;

 private:
  /// Calls `question` with the node's work, and names the node in any error.
  template <class Question>
  auto ask(ExecNodeIndex node, const Question& question);

  const Program& program_;
  int device_;
  Bytes scratch_;
};

/// Whether a kernel waits for a programmatic predecessor before it touches memory.
bool waits_for_predecessor(const Work& kernel, int device);

/// Whether all graph buffers that `op` takes are plain memory of `device`, which is the exec's.
bool has_local_graph_buffers(const Op& op, const Program& program, int device);

}  // namespace cudag::detail
