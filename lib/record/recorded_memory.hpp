#pragma once

#include <atomic>
#include <mutex>

#include "order/footprint.hpp"
#include "record/buffer_keep_alive.hpp"

namespace cudag::detail {

/// The memory that a recorder's launched steps may use: each buffer that a call has taken, and once a call
/// has taken a raw pointer, was captured or has embedded a graph, all memory.
class RecordedMemory final : public MemoryUser {
 public:
  explicit RecordedMemory(const BufferKeepAlive& keep_alive) noexcept : keep_alive_{keep_alive} {}

  void add_unknown() noexcept { unknown_.store(true, std::memory_order_relaxed); }
  /// Notes what the call may touch besides its buffers and raw pointers.
  void add_hidden_accesses(const Op& call);
  void add_embedded(const Graph& graph);

  [[nodiscard]] HostConflict conflict_with(const HostAccess& access) const override;
  /// As it is now, for launches that outlast the recorder.
  [[nodiscard]] std::unique_ptr<Footprint> footprint() const;

 private:
  const BufferKeepAlive& keep_alive_;
  std::atomic<bool> unknown_{false};
  std::atomic<bool> unknown_on_host_{false};
  mutable std::mutex mutex_;
  std::vector<ByteRange> awaited_;  // The words that embedded graphs wait for.
};

}  // namespace cudag::detail
