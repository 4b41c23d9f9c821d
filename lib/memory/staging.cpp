#include "memory/staging.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cudag/detail/op.hpp>
#include <mutex>
#include <span>
#include <vector>

#include "driver/context.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

/// Cuts blocks whose sizes are powers of two from slabs that are kept until exit.
class StagingPool {
 public:
  static StagingPool& instance() {
    static auto& pool = *new StagingPool;
    [[maybe_unused]] static const int registered = pthread_atfork(
        [] { pool.mutex_.lock(); }, [] { pool.mutex_.unlock(); }, [] { pool.mutex_.unlock(); });
    return pool;
  }

  /// Gives a block of 2 to the power of `order` bytes, or null.
  std::byte* take(unsigned order) {
    const std::size_t bytes = std::size_t{1} << order;
    std::unique_lock lock{mutex_};
    if (std::byte* block = free_.at(order)) {
      free_.at(order) = load<std::byte*>(block);
      return block;
    }
    if (unused_.size() < bytes) {
      if (slabs_ * slab_bytes >= threshold::staging_pool_bytes) return nullptr;
      ++slabs_;
      lock.unlock();
      const CaptureModeScope relaxed{CU_STREAM_CAPTURE_MODE_RELAXED};
      void* slab = nullptr;
      if (cu::MemHostAlloc.attempt(&slab, slab_bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP) !=
          CUDA_SUCCESS)
        return nullptr;
      lock.lock();
      unused_ = {static_cast<std::byte*>(slab), slab_bytes};
    }
    return std::exchange(unused_, unused_.subspan(bytes)).data();
  }

  void give(std::byte* block, unsigned order) noexcept {
    const std::scoped_lock lock{mutex_};
    store(block, std::exchange(free_[order], block));
  }

 private:
  static constexpr std::size_t slab_bytes = std::size_t{1} << 20U;

  std::mutex mutex_;
  // For each order, a list that is linked through the first bytes of its blocks.
  std::array<std::byte*, std::bit_width(threshold::staged_bytes)> free_{};
  std::span<std::byte> unused_;
  std::size_t slabs_ = 0;
};

}  // namespace

StagingBlock take_staging_block(std::size_t bytes) {
  constexpr std::size_t cache_line = 64;
  if (bytes > threshold::staged_bytes) return nullptr;
  const auto order = static_cast<unsigned>(std::bit_width(std::max(bytes, cache_line) - 1));
  std::byte* block = StagingPool::instance().take(order);
  if (block == nullptr) return nullptr;
  return {block, [order](std::byte* dropped) { StagingPool::instance().give(dropped, order); }};
}

std::shared_ptr<std::byte> snapshot_of(const std::byte* data, std::size_t bytes, bool pinned) {
  if (StagingBlock block = pinned ? take_staging_block(bytes) : nullptr) {
    std::copy_n(data, bytes, block.get());
    return block;
  }
  const auto copy = std::make_shared<std::vector<std::byte>>(data, data + bytes);
  return {copy, copy->data()};
}

}  // namespace cudag::detail
