#pragma once

#include <array>
#include <cudag/detail/memory.hpp>
#include <mutex>
#include <unordered_map>

#include "driver/pending_step.hpp"
#include "program/backend.hpp"

namespace cudag::detail {

/// Owns what a recorder's steps use, for as long as each next step uses it too. Ops are bound to a
/// `NonOwningBuffer` in place of their memory. So a repeated call changes no reference count, and an exec can
/// wait in the cache without keeping buffers alive.
class BufferKeepAlive : boost::noncopyable {
 public:
  explicit BufferKeepAlive(Backend& backend) noexcept : backend_{backend} {}
  ~BufferKeepAlive();

  /// Keeps the memory of `op` for this step, and binds the op to `NonOwningBuffer`s, without counting
  /// references.
  void keep(Op& op) {
    for (Binding& binding : op.bindings) {
      if (binding.source->sort() == Resource::Sort::memory)
        binding.source = immortal(non_owning(as<Memory>(binding.source)));
    }
  }

  /// If `source` is the `NonOwningBuffer` of `memory` and that memory is still kept, keeps it for this step
  /// too and returns true. `source` must come from an op that `keep` has bound.
  [[nodiscard]] bool renew(const Resource& source, const Memory& memory) const noexcept {
    if (source.sort() != Resource::Sort::memory) return false;
    const auto& entry = static_cast<const NonOwningBuffer&>(source);
    if (entry.key != &memory || !entry.strong) return false;
    entry.step = step_;
    return true;
  }

  /// Keeps anything else for this step.
  template <class Owned>
  void hold(const std::shared_ptr<Owned>& owned) {
    if (!renewed(owned.get())) take(owned.get(), owned, nullptr);
  }

  /// Makes an op that `keep` has bound count references to its `NonOwningBuffer`s, so that the op can be
  /// stored.
  static void settle(Op& op) noexcept;

  /// Binds an op of the last step to its own memory again.
  static void give_back(Op& op) noexcept;

  /// An owner of all that the last step used, or null if that was only memory.
  [[nodiscard]] ResourcePtr last_step() const;

  /// The buffers that some step has used, and that still exist. Any thread may ask.
  [[nodiscard]] std::vector<ByteRange> buffers() const;

  /// Both release what the last submitted step does not use, once the launches so far have ended.
  void step_submitted() noexcept;
  void step_dropped() noexcept;

 private:
  struct NonOwningBuffer final : Memory {
    using Memory::Memory;

    const void* key = nullptr;
    std::weak_ptr<const Resource> self;
    std::weak_ptr<const void> weak;
    std::shared_ptr<const void> strong;  // Set while this entry is in `active_`.
    mutable std::uint64_t step = 0;
    bool submitted = false;
    bool of_memory = false;
  };

  NonOwningBuffer*& recent(const void* key) noexcept {
    constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
    return recent_[reinterpret_cast<std::uintptr_t>(key) * golden >> (64U - recent_bits)];
  }

  /// Keeps the entry of `key` for this step and returns it, or returns null if it is not active.
  NonOwningBuffer* renewed(const void* key) noexcept {
    NonOwningBuffer* entry = recent(key);
    if (entry == nullptr || entry->key != key) entry = look_up(key);
    if (entry == nullptr || !entry->strong) return nullptr;
    entry->step = step_;
    return entry;
  }

  const Memory& non_owning(const Memory& memory) {
    const NonOwningBuffer* entry = renewed(&memory);
    return entry != nullptr ? *entry : take(&memory, memory.shared_from_this(), &memory);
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
