#include "record/replay_cache.hpp"

#include "program/release_resources.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

/// The smallest exec takes as much memory as several nodes.
std::size_t weight_of(const Replay& replay) noexcept {
  constexpr std::size_t least = 16;
  return std::max(replay.captured.summary.nodes.size(), least);
}

}  // namespace

ReplayCache::Entries::iterator ReplayCache::find(const ReplayKey& key) {
  const auto [first, last] = entries_.equal_range(key.hash);
  const auto found = std::find_if(first, last, [&](const auto& entry) {
    return *entry.second.type == *key.type && key.equal(entry.second.key.get(), key.value);
  });
  return found == last ? entries_.end() : found;
}

ReplayCache::Entry& ReplayCache::use(const ReplayKey& key) {
  auto found = find(key);
  if (found != entries_.end()) {
    found->second.recurs = true;
  } else {
    if (entries_.size() - execs_ >= threshold::most_hints)
      std::erase_if(entries_, [](const auto& entry) { return !entry.second.replay; });
    found = entries_.emplace(key.hash, Entry{.key = key.copy(key.value), .type = key.type, .replay = {}});
  }
  found->second.last_use = ++uses_;
  return found->second;
}

void ReplayCache::keep(Entry& entry, std::shared_ptr<Replay> replay) noexcept {
  nodes_ += weight_of(*replay);
  ++execs_;
  entry.replay = std::move(replay);
  while (nodes_ > most_nodes_) {
    const auto oldest = std::ranges::min_element(entries_, {}, [](const auto& other) {
      return other.second.replay ? other.second.last_use : UINT64_MAX;
    });
    oldest->second.evicted_nodes = weight_of(*oldest->second.replay);
    release(oldest->second);
  }
}

void ReplayCache::forget(const ReplayKey* key) {
  if (key == nullptr) {
    for (auto& [hash, entry] : entries_) release(entry);
    entries_.clear();
  } else if (const auto found = find(*key); found != entries_.end()) {
    release(found->second);
    entries_.erase(found);
  }
}

void ReplayCache::release(Entry& entry) noexcept {
  if (!entry.replay) return;
  nodes_ -= weight_of(*entry.replay);
  --execs_;
  try {
    auto released = std::make_unique<ReleasedResources>();
    released->others.push_back(std::exchange(entry.replay, nullptr));
    backend_.retire(std::move(released));
  } catch (const std::bad_alloc&) {
    entry.replay.reset();  // The driver lets an exec go while it runs, and only takes longer here.
  }
}

}  // namespace cudag::detail
