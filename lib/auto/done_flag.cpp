#include "auto/done_flag.hpp"

namespace cudag::detail {

// Without concurrent access, the host may touch managed memory only after a wait that the driver has seen.
DoneFlag::DoneFlag(std::uint32_t* word, int device)
    : word_{word}, is_usable_{Device{device}.attribute(cudaDevAttrConcurrentManagedAccess) != 0} {}

bool DoneFlag::take() noexcept {
  unsigned flags = 0;
  cu::CtxGetFlags.quietly(&flags);
  const bool may_spin = (flags & (CU_CTX_SCHED_YIELD | CU_CTX_SCHED_BLOCKING_SYNC)) == 0;
  if (!is_usable_ || !may_spin || taken_.exchange(true, std::memory_order_acquire)) return false;
  std::atomic_ref{*word_}.store(0);
  return true;
}

void DoneFlag::end_batch(LaunchBatcher& batcher, const TransferOperands* last) const {
  if (last != nullptr && batcher.hold(*last, word_)) return;
  static constexpr std::uint32_t one = 1;
  const DeviceOperand flag{
      DeviceOperand::Kind::pinned, {reinterpret_cast<std::byte*>(word_), sizeof one, {}}, nullptr, true};
  batcher.hold(TransferOperands{flag, std::nullopt, std::as_bytes(std::span{&one, 1})});
}

bool DoneFlag::poll() const noexcept {
  const auto end = std::chrono::steady_clock::now() + threshold::longest_poll;
  while (std::atomic_ref{*word_}.load(std::memory_order_acquire) == 0) {
    if (std::chrono::steady_clock::now() > end) return false;
  }
  return true;
}

}  // namespace cudag::detail
