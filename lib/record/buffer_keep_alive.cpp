#include "record/buffer_keep_alive.hpp"

#include "driver/driver.hpp"
#include "graph/symbols.hpp"
#include "patch/patch.hpp"

namespace cudag::detail {

BufferKeepAlive::~BufferKeepAlive() {
  for (NonOwningBuffer* entry : active_) entry->submitted = false;
  if (!backend_.idle()) step_dropped();
  // The entries may outlive this object, in execs that wait to be released.
  for (NonOwningBuffer* entry : active_) entry->strong.reset();
}

BufferKeepAlive::NonOwningBuffer* BufferKeepAlive::look_up(const void* key) noexcept {
  const auto found = entries_.find(key);
  return found == entries_.end() ? nullptr : recent(key) = found->second.get();
}

BufferKeepAlive::NonOwningBuffer& BufferKeepAlive::take(const void* key, std::shared_ptr<const void> owner,
                                                        const Memory* memory) {
  if (active_.size() == active_.capacity()) active_.reserve(2 * active_.size() + 1);
  NonOwningBuffer* entry = look_up(key);
  // What had this address before may be gone, and ops that are bound to its non-owning buffer must then
  // differ.
  if (entry == nullptr || entry->weak.expired()) {
    auto fresh = memory != nullptr ? std::make_shared<NonOwningBuffer>(memory->location, memory->type)
                                   : std::make_shared<NonOwningBuffer>(Host{}, Memory::Type::pageable);
    if (memory != nullptr)
      std::tie(fresh->data, fresh->bytes, fresh->named) =
          std::tie(memory->data, memory->bytes, memory->named);
    fresh->borrowed = memory != nullptr && memory->borrowed;
    fresh->of_memory = memory != nullptr;
    fresh->self = fresh;
    fresh->key = key;
    fresh->weak = owner;
    const std::scoped_lock lock{mutex_};
    entry = recent(key) = (entries_[key] = std::move(fresh)).get();
  }
  entry->strong = std::move(owner);
  entry->step = step_;
  active_.push_back(entry);
  return *entry;
}

std::vector<ByteRange> BufferKeepAlive::buffers() const {
  std::vector<ByteRange> found;
  const std::scoped_lock lock{mutex_};
  for (const auto& [key, entry] : entries_) {
    if (entry->of_memory && !entry->weak.expired())
      found.push_back({address(entry->data), address(entry->data) + entry->bytes});
  }
  return found;
}

void BufferKeepAlive::settle(Op& op) noexcept {
  for (Binding& binding : op.bindings) {
    if (binding.source->sort() == Resource::Sort::memory && binding.source.use_count() == 0)
      binding.source = as<NonOwningBuffer>(binding.source).self.lock();
  }
}

void BufferKeepAlive::give_back(Op& op) noexcept {
  for (Binding& binding : op.bindings) {
    if (binding.source->sort() == Resource::Sort::memory)
      binding.source = std::static_pointer_cast<const Memory>(as<NonOwningBuffer>(binding.source).strong);
  }
}

ResourcePtr BufferKeepAlive::last_step() const {
  if (std::ranges::all_of(active_,
                          [](const NonOwningBuffer* entry) { return entry->of_memory || !entry->submitted; }))
    return nullptr;
  auto owners = std::make_shared<std::vector<std::shared_ptr<const void>>>();
  for (const NonOwningBuffer* entry : active_) {
    if (entry->submitted) owners->push_back(entry->strong);
  }
  return std::make_shared<Owner>(std::move(owners));
}

void BufferKeepAlive::step_submitted() noexcept {
  for (NonOwningBuffer* entry : active_) entry->submitted = entry->step == step_;
  step_dropped();
}

void BufferKeepAlive::step_dropped() noexcept try {
  ++step_;
  const auto unused = std::ranges::partition(active_, &NonOwningBuffer::submitted);
  if (unused.empty()) return;
  auto released = std::make_unique<ReleasedResources>();
  released->others.reserve(unused.size());
  released->resources.reserve(unused.size());
  for (NonOwningBuffer* entry : unused) {
    std::shared_ptr<const void> owner = std::move(entry->strong);
    entry->of_memory ? released->resources.push_back(std::static_pointer_cast<const Memory>(std::move(owner)))
                     : released->others.push_back(std::move(owner));
  }
  active_.erase(unused.begin(), unused.end());
  backend_.retire(std::move(released));

  if (entries_.size() < sweep_at_) return;
  const std::scoped_lock lock{mutex_};
  std::erase_if(entries_, [](const auto& entry) { return entry.second->weak.expired(); });
  recent_ = {};
  sweep_at_ = 2 * entries_.size() + recent_.size();
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): they stay active until a later step.
}

}  // namespace cudag::detail
