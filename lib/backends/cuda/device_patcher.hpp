#pragma once

#include <deque>

#include "backends/cuda/lower.hpp"
#include "backends/cuda/sent_arguments.hpp"
#include "program/backend.hpp"

namespace cudag::detail {

/// Changes the arguments of device-updatable nodes from a kernel. The patcher notes only which nodes and
/// `Param`s changed, and reads their values from the program when it sends them. The order of updates between
/// two launches therefore does not matter, nor whether an update was undone.
class DevicePatcher {
 public:
  /// Makes the top graph's kernel nodes device-updatable. The graph is not yet instantiated.
  DevicePatcher(Program& program, Lowered& lowered, Backend& backend, int device);

  [[nodiscard]] bool covers(ExecNodeIndex index) const noexcept { return nodes_[index] != nullptr; }
  [[nodiscard]] bool has_pending() const noexcept { return !dirty_.empty() || !params_.empty(); }

  void mark(ExecNodeIndex index) noexcept {
    if (nodes_[index] == nullptr || is_dirty_[index]) return;
    is_dirty_[index] = true;
    dirty_.push_back(index);
  }
  void mark(const Resource& param);

  /// Makes the next patches follow an upload of the exec.
  void upload_first() noexcept { needs_upload_ = true; }

  /// Notes that a node was set from the host. The driver's upload of that node overwrites what a patch kernel
  /// wrote, so the upload must come first, and the patch must be repeated.
  void note_host_call(ExecNodeIndex index) noexcept {
    upload_first();
    sent_.forget(index);
    mark(index);
  }

  /// Replaces each pending `Param` with the nodes that use it, before the program forgets its `Param`s.
  void spell_out_params() noexcept;

  /// Queues the pending changes. Returns true if `hold_until` must be given the next fence.
  bool send(CUgraphExec exec, CUstream stream);
  void hold_until(std::shared_ptr<const Fence> fence) noexcept {
    blocks_.back()->read_until = std::move(fence);
  }

 private:
  /// Pinned memory that patch kernels read.
  struct Block final : Retired {
    Slice memory;
    std::size_t used = 0;
    std::shared_ptr<const Fence> read_until;
  };

  /// The kernel arguments that a broadcast of one `Param` writes.
  struct Targets final : Retired {
    Slice memory;
    std::size_t count = 0;
    std::weak_ptr<const void> current;
  };

  [[nodiscard]] const LoadedFunction& function_of(ExecNodeIndex index) const;
  const Targets& targets_of(ParamUse& use);
  void broadcast(ParamUse& use, CUstream stream);
  bool send_nodes(CUstream stream);
  std::byte* reserve(std::size_t bytes);

  Program& program_;
  Backend& backend_;
  int device_;
  std::vector<CUgraphDeviceNode> nodes_;  // By exec node, and null for those that are not covered.
  std::vector<bool> is_dirty_;
  std::vector<ExecNodeIndex> dirty_;  // Has room for every exec node.
  SentArguments sent_;
  std::vector<ArgumentPiece> pieces_;
  std::vector<const Resource*> params_;
  std::unordered_map<const Resource*, std::unique_ptr<Targets>> targets_;
  std::deque<std::unique_ptr<Block>> blocks_;
  bool needs_upload_ = true;
};

}  // namespace cudag::detail
