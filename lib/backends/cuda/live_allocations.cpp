#include "backends/cuda/live_allocations.hpp"

#include <atomic>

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

struct UserAllocations::Launched {
  static Launched& instance() {
    static auto& launched = *new Launched;
    return launched;
  }

  std::mutex mutex;
  std::list<Entry> entries;      // The least recently checked entry is first.
  std::size_t extra_checks = 0;  // Each new entry adds two, so that checking keeps up with launching.
  std::atomic<bool> empty{true};
};

UserAllocations::UserAllocations(const std::shared_ptr<CUgraphExec_st>& exec,
                                 std::span<const CUdeviceptr> addresses) {
  for (const CUdeviceptr memory : addresses) entries_.push_back({exec, memory});
}

void UserAllocations::launched() {
  if (entries_.empty()) return;
  Launched& all = Launched::instance();
  const std::scoped_lock lock{all.mutex};
  const auto first = entries_.begin();
  all.entries.splice(all.entries.end(), entries_);
  all.empty.store(false, std::memory_order_relaxed);
  for (auto entry = first; entry != all.entries.end(); ++entry, all.extra_checks += 2)
    entry->allocation = allocation_id(pointer(entry->memory));
}

void UserAllocations::release_freed() {
  Launched& all = Launched::instance();
  if (all.empty.load(std::memory_order_relaxed)) return;
  std::list<Entry> freed;  // Declared first, so that it is destroyed after the unlock.
  const std::scoped_lock lock{all.mutex};
  for (std::size_t checks = std::min(all.entries.size(), std::exchange(all.extra_checks, 0) + 2); checks > 0;
       --checks) {
    const Entry& oldest = all.entries.front();
    std::list<Entry>& into = allocation_id(pointer(oldest.memory)) == oldest.allocation ? all.entries : freed;
    into.splice(into.end(), all.entries, all.entries.begin());
  }
  all.empty.store(all.entries.empty(), std::memory_order_relaxed);
}

}  // namespace cudag::detail
