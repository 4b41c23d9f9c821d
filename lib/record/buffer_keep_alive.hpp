#pragma once

#include <array>
#include <cudag/detail/memory.hpp>
#include <mutex>
#include <unordered_map>

#include "driver/pending_step.hpp"
#include "program/backend.hpp"

namespace cudag::detail {

/// Owns what a recorder's steps use, for as long as each next step uses it too. Ops are bound to non-owning
/// buffers for their memory, which own nothing. So a repeated call counts no reference, and a shape can wait
/// in the cache as it is.
class BufferKeepAlive : boost::noncopyable {
 public:
  explicit BufferKeepAlive(Backend& backend) noexcept : backend_{backend} {}
  ~BufferKeepAlive();

  /// Keeps the memory of `op` for this step, and binds the op to the non-owning buffers without owning them.
  void keep(Op& op) {
    for (Binding& binding : op.bindings) {
      if (binding.source->sort() == Resource::Sort::memory)
        binding.source = immortal(non_owning(as<Memory>(binding.source)));
    }
  }

  /// If `source`, of a leased op, stands in for `memory` and that is still kept, keeps it for this step too.
  [[nodiscard]] bool renew(const Resource& source, const Memory& memory) const noexcept {
    if (source.sort() != Resource::Sort::memory) return false;
    const auto& lease = static_cast<const NonOwningBuffer&>(source);
    if (lease.key != &memory || !lease.strong) return false;
    lease.step = step_;
    return true;
  }

  /// Keeps anything else for this step.
  template <class Owned>
  void hold(const std::shared_ptr<Owned>& owned) {
    if (!renewed(owned.get())) take(owned.get(), owned, nullptr);
  }

  /// Makes a leased op own its non-owning buffers, so that it can be kept.
  static void settle(Op& op) noexcept;

  /// Binds an op of the last step to its own memory again.
  static void give_back(Op& op) noexcept;

  /// An owner of all that the last step used, or null if that was only memory.
  [[nodiscard]] ResourcePtr last_step() const;

  /// The buffers that some step has used, and that still exist. Any thread may ask.
  [[nodiscard]] std::vector<ByteRange> buffers() const;

  /// Both let go of what the last step that was submitted does not use, once the launches so far have ended.
  void step_submitted() noexcept;
  void step_dropped() noexcept;

 private:
  struct NonOwningBuffer final : Memory {
    using Memory::Memory;

    const void* key = nullptr;
    std::weak_ptr<const Resource> self;
    std::weak_ptr<const void> weak;
    std::shared_ptr<const void> strong;  // Set while it is among the active ones.
    mutable std::uint64_t step = 0;
    bool submitted = false;
    bool of_memory = false;
  };

  NonOwningBuffer*& recent(const void* key) noexcept {
    constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
    return recent_[reinterpret_cast<std::uintptr_t>(key) * golden >> (64U - recent_bits)];
  }

  /// The lease of `key`, if it is active.
  NonOwningBuffer* renewed(const void* key) noexcept {
    NonOwningBuffer* lease = recent(key);
    if (lease == nullptr || lease->key != key) lease = look_up(key);
    if (lease == nullptr || !lease->strong) return nullptr;
    lease->step = step_;
    return lease;
  }

  const Memory& non_owning(const Memory& memory) {
    const NonOwningBuffer* lease = renewed(&memory);
    return lease != nullptr ? *lease : take(&memory, memory.shared_from_this(), &memory);
  }

  NonOwningBuffer* look_up(const void* key) noexcept;
  NonOwningBuffer& take(const void* key, std::shared_ptr<const void> owner, const Memory* memory);

  static constexpr unsigned recent_bits = 8;

  Backend& backend_;
  mutable std::mutex mutex_;  // Held to change `entries_`, and to read it on another thread.
  std::unordered_map<const void*, std::shared_ptr<NonOwningBuffer>> entries_;
  std::vector<NonOwningBuffer*> active_;
  std::array<NonOwningBuffer*, std::size_t{1} << recent_bits> recent_{};
  std::size_t sweep_at_ = 0;
  std::uint64_t step_ = 1;
};

}  // namespace cudag::detail
