#include "backends/cuda/live_allocations.hpp"

#include "kinds/fields.hpp"
#include "memory/memory.hpp"

namespace cudag::detail {

class LiveAllocation final : public Memory {
 public:
  LiveAllocation(std::shared_ptr<UnfreedAllocations> maker, UnfreedAllocations::Entry& entry) noexcept
      : Memory{Device{entry.device}, Type::device}, maker_{std::move(maker)}, entry_{entry} {
    data = entry.data;
    bytes = entry.bytes;
  }

  ~LiveAllocation() override {
    free_by([this] { free_without_waiting(entry_.device, address(data)); });
  }

  [[nodiscard]] std::uint32_t slot() const noexcept { return entry_.slot; }

  /// Calls `free`, unless the memory has been freed or a later launch has taken it over.
  template <class Free>
  void free_by(const Free& free) {
    const std::scoped_lock lock{maker_->mutex_};
    if (entry_.must_free != this) return;
    if (data != nullptr) free();
    entry_.must_free = nullptr;
    entry_.latest.reset();
  }

 private:
  std::shared_ptr<UnfreedAllocations> maker_;
  UnfreedAllocations::Entry& entry_;
};

Slice LiveAllocations::find(std::uint32_t slot) const {
  const auto found = std::ranges::find(allocations_, slot, &LiveAllocation::slot);
  return found == allocations_.end() ? Slice{} : Slice{*found, (*found)->data, (*found)->bytes};
}

void LiveAllocations::release(std::uint32_t slot) {
  std::erase_if(allocations_, [slot](const auto& allocation) { return allocation->slot() == slot; });
}

void LiveAllocations::free_unshared(CUstream stream) {
  for (const std::shared_ptr<LiveAllocation>& allocation : allocations_) {
    if (allocation.use_count() == 1)
      allocation->free_by([&] { cu::MemFreeAsync(address(allocation->data), stream); });
  }
}

std::shared_ptr<UnfreedAllocations> UnfreedAllocations::of(const Program& program, int device) {
  std::shared_ptr<UnfreedAllocations> unfreed;
  for (std::uint32_t slot = 0; slot < program.symbols.slots.size(); ++slot) {
    const SymbolTable::Slot& symbol = program.symbols.slots[slot];
    if (symbol.maker == none || symbol.user != none || symbol.kept.memory) continue;
    if (!unfreed) unfreed = std::make_shared<UnfreedAllocations>();
    const ExecNode& exec_node = program.nodes[symbol.maker];
    unfreed->entries_.push_back(
        {slot, device_of(exec_node, device), pointer(symbol.value), allocation_bytes(exec_node.op)});
  }
  return unfreed;
}

std::unique_ptr<LiveAllocations> UnfreedAllocations::for_next_launch() {
  auto live = std::make_unique<LiveAllocations>();
  live->allocations_.reserve(entries_.size());
  const std::scoped_lock lock{mutex_};
  for (Entry& entry : entries_) {
    std::shared_ptr<LiveAllocation> allocation = entry.latest.lock();
    if (!allocation) allocation = std::make_shared<LiveAllocation>(shared_from_this(), entry);
    entry.latest = allocation;
    entry.must_free = allocation.get();
    live->allocations_.push_back(std::move(allocation));
  }
  return live;
}

}  // namespace cudag::detail
