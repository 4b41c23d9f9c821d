#pragma once

#include <deque>

#include "backends/cuda/lower.hpp"
#include "backends/cuda/sent_arguments.hpp"
#include "program/backend.hpp"

namespace cudag::detail {

/// Changes the arguments of device-updatable nodes from a kernel. It notes only which nodes and
/// `Param`s changed, and reads their values from the program when it sends them. So the order of
/// updates between two launches, and whether one was undone, make no difference.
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

  /// The driver uploads a node that was set from the host over what a kernel wrote, so the upload
  /// has to come first and the patch again after it.
  void note_host_call(ExecNodeIndex index) noexcept {
    upload_first();
    sent_.forget(index);
    mark(index);
  }

  /// Turns pending `Param`s into their users, for a program that is about to forget them.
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

  /// Everywhere that one `Param` goes.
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
