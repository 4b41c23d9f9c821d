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

  void note_id() { id_ = allocation_id(data); }
  [[nodiscard]] bool was_freed_by_user() const { return allocation_id(data) != id_; }

 private:
  std::shared_ptr<UnfreedAllocations> maker_;
  UnfreedAllocations::Entry& entry_;
  std::size_t id_ = 0;  // The driver's id, which changes when the memory is freed.
};

namespace {

struct LeftToUser {
  using List = std::list<std::shared_ptr<LiveAllocation>>;

  static LeftToUser& instance() {
    static auto& left = *new LeftToUser;
    return left;
  }

  std::mutex mutex;
  List allocations;              // The least recently checked is first.
  std::size_t extra_checks = 0;  // Each new allocation adds two, so that checking keeps up with launching.
  std::atomic<bool> empty{true};
};

}  // namespace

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

std::shared_ptr<UnfreedAllocations> UnfreedAllocations::at(std::span<const CUdeviceptr> addresses,
                                                           int device) {
  if (addresses.empty()) return nullptr;
  auto unfreed = std::make_shared<UnfreedAllocations>();
  unfreed->user_frees_ = true;
  for (const CUdeviceptr memory : addresses) unfreed->entries_.push_back({none, device, pointer(memory), 0});
  return unfreed;
}

std::unique_ptr<LiveAllocations> UnfreedAllocations::for_next_launch() {
  auto live = std::make_unique<LiveAllocations>();
  const std::scoped_lock lock{mutex_};
  for (Entry& entry : entries_) {
    std::shared_ptr<LiveAllocation> allocation = entry.latest.lock();
    if (!allocation) allocation = std::make_shared<LiveAllocation>(shared_from_this(), entry);
    entry.latest = allocation;
    if (!user_frees_) entry.must_free = allocation.get();
    live->allocations_.push_back(std::move(allocation));
  }
  return live;
}

void LiveAllocations::leave_to_user() {
  std::ranges::for_each(allocations_, &LiveAllocation::note_id);
  LeftToUser& left = LeftToUser::instance();
  const std::scoped_lock lock{left.mutex};
  left.extra_checks += 2 * allocations_.size();
  left.allocations.splice(left.allocations.end(), allocations_);
  left.empty.store(left.allocations.empty(), std::memory_order_relaxed);
}

void drop_freed_allocations() {
  LeftToUser& left = LeftToUser::instance();
  if (left.empty.load(std::memory_order_relaxed)) return;
  LeftToUser::List freed;  // Declared first, so that it is destroyed after the unlock.
  const std::scoped_lock lock{left.mutex};
  LeftToUser::List& all = left.allocations;
  for (std::size_t checks = std::min(all.size(), std::exchange(left.extra_checks, 0) + 2); checks > 0;
       --checks) {
    LeftToUser::List& into = all.front()->was_freed_by_user() ? freed : all;
    into.splice(into.end(), all, all.begin());
  }
  left.empty.store(all.empty(), std::memory_order_relaxed);
}

}  // namespace cudag::detail
