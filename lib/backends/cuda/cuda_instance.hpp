#pragma once

#include <mutex>
#include <optional>

#include "backends/cuda/device_patcher.hpp"
#include "backends/cuda/feeder.hpp"
#include "backends/cuda/live_allocations.hpp"
#include "backends/cuda/lower.hpp"
#include "backends/cuda/symbol_checks.hpp"

namespace cudag::detail {

/// A program that has been instantiated as a driver exec. The instance keeps the exec's source graph, since
/// per-node calls name that graph's nodes.
class CudaInstance final : public Instance {
 public:
  CudaInstance(Program& program, int device, const ExecOptions& options, Backend& backend,
               std::shared_ptr<FaultRoute> faults);

  void set(ExecNodeIndex index, const Work& work, Extent extent) override;
  void enable(ExecNodeIndex index, const Work& work) override;
  void disable(ExecNodeIndex index) override;
  void refresh(ExecNodeIndex index, const Work& work) override;
  [[nodiscard]] bool broadcasts_to(ExecNodeIndex index) const noexcept override {
    return patcher_ && patcher_->covers(index);
  }
  void broadcast(const Resource& param) override { patcher_->mark(param); }
  void suspend() override;

  void append_native_nodes(ExecNodeIndex index, std::vector<cudaGraphNode_t>& out) const override;
  [[nodiscard]] ExecNodeIndex exec_node_of(cudaGraphNode_t node) const override;
  [[nodiscard]] std::vector<ExecNodeIndex> exec_nodes_as_added() const override;
  [[nodiscard]] cudaGraphExec_t native_exec() const noexcept override { return exec_.get(); }
  [[nodiscard]] cudaGraph_t native_graph() const noexcept override { return lowered_.graph.get(); }

  /// Notes that the user has the driver's exec, and may launch it in any stream.
  void note_handed_out() const noexcept { handed_out_ = true; }

  /// Whether part of the last update reaches the driver's exec only at the back end's next launch or upload.
  [[nodiscard]] bool awaits_upload() const noexcept;

  /// Identifies the instance. Unlike an address, a serial is never reused in this process.
  [[nodiscard]] std::uint64_t serial() const noexcept { return serial_; }
  [[nodiscard]] const Program& program() const noexcept { return program_; }
  [[nodiscard]] DevicePatcher* patcher() noexcept { return patcher_ ? &*patcher_ : nullptr; }
  [[nodiscard]] bool has_host_nodes() const noexcept { return !lowered_.calls.empty(); }

  /// Turns off the early trigger of kernels whose successors have grown large. This is deferred to the
  /// launch, since the program holds those kernels' work only once the update has finished.
  void hold_back();

  /// Makes later launches set `word` to 1 when their work is done, if the exec ends with a kernel that can
  /// signal. A null `word` turns the signal off. Returns whether the launches will set the word.
  bool signal_to(std::uint32_t* word);

  [[nodiscard]] bool has_patches() const noexcept { return patcher_ && patcher_->has_pending(); }

  /// Queues the pending patches, and returns the result of `DevicePatcher::send`.
  bool send_patches(CUstream stream);

  void upload(CUstream stream);

  /// Uploads the exec if it has feeders, and is new or has been changed. The implicit upload of a launch
  /// would come too late for the feeders.
  void upload_for_feeders(CUstream stream);

  /// The nodes that need work from the back end at each launch: event records, event waits and prefetches.
  [[nodiscard]] std::span<const ExecNodeIndex> attended() const noexcept { return attended_; }

  /// The allocations that outlive a launch, or null.
  [[nodiscard]] UnfreedAllocations* unfreed() const noexcept { return unfreed_.get(); }

  [[nodiscard]] std::span<const int> conditional_devices() const noexcept {
    return lowered_.conditional_devices;
  }

 private:
  void instantiate(const ExecOptions& options);
  void set_kernel(ExecNodeIndex index, const Work& work, Extent extent);
  void set_other(ExecNodeIndex index, const Work& work);
  void set_transfer_kernel(ExecNodeIndex index, const Work& work);
  /// Resends the program's current work for a node, if the node is active.
  void resend(ExecNodeIndex index);
  void send(ExecNodeIndex index, const CUDA_KERNEL_NODE_PARAMS& launch);
  void send(ExecNodeIndex index, CUgraphNodeParams& params);
  void send_noop(ExecNodeIndex index);
  void send_feeds(ExecNodeIndex index, const Feeds& feeds, int device);
  void set_enabled(ExecNodeIndex index, unsigned enabled);
  void accept(CUresult result, ExecNodeIndex index);

  Program& program_;
  Backend& backend_;
  int device_;
  std::uint64_t serial_;
  NodeParams params_;
  Lowered lowered_;
  SymbolChecks checks_;
  std::shared_ptr<UnfreedAllocations> unfreed_;
  bool needs_uploads_;  // Feeders and device launches need an explicit upload.
  std::optional<DevicePatcher> patcher_;
  std::shared_ptr<CUgraphExec_st> exec_;
  std::vector<ExecNodeIndex> attended_;
  std::vector<ExecNodeIndex> held_back_;
  std::uint32_t* signal_word_ = nullptr;
  bool signals_ = false;  // The last node was set to write that word.
  bool set_since_upload_ = true;
  mutable bool handed_out_ = false;

  mutable std::once_flag indexed_;
  mutable std::unordered_map<CUgraphNode, ExecNodeIndex> exec_node_by_handle_;
};

}  // namespace cudag::detail
