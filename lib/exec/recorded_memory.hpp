#pragma once

#include <atomic>
#include <mutex>

#include "order/footprint.hpp"
#include "plan/leases.hpp"

namespace cudag::detail {

/// The memory that a recorder's launched steps may use: each buffer that a call has taken, and once a call
/// has taken a raw pointer, was captured or has embedded a graph, all memory.
class RecordedMemory final : public MemoryUser {
 public:
  explicit RecordedMemory(const Leases& leases) noexcept : leases_{leases} {}

  void add_unknown() noexcept { unknown_.store(true, std::memory_order_relaxed); }
  void add_embedded(const Graph& graph);

  [[nodiscard]] bool conflicts_with(const HostAccess& access) const override;
  /// As it is now, for launches that outlast the recorder.
  [[nodiscard]] std::unique_ptr<Footprint> footprint() const;

 private:
  const Leases& leases_;
  std::atomic<bool> unknown_{false};
  mutable std::mutex mutex_;
  std::vector<ByteRange> awaited_;  // The words that embedded graphs wait for.
};

}  // namespace cudag::detail
