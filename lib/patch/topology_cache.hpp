#pragma once

#include <ranges>

#include "program/backend.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {

/// A cache is within its bound if it has at most so many topologies, or if they have at most so many nodes.
struct CacheBound {
  std::size_t topologies = 0;
  std::size_t nodes = 0;
  std::size_t most_nodes = SIZE_MAX;  ///< Holds however few the topologies are.
};

/// Says when an evicted entry goes to the release thread. Destroying an exec there stalls a concurrent
/// launch, and a launch usually follows an update.
enum class Eviction : unsigned char { at_once, on_request };

/// Entries of different sections share a cache's bound, but are searched separately.
enum class CacheSection : unsigned char { execs, pieces };

/// An entry of a `TopologyCache`.
struct Cached : Retired {
  explicit Cached(CacheSection its_section = CacheSection::execs) noexcept : section{its_section} {}

  /// The number of nodes that count against the cache's bound.
  [[nodiscard]] virtual std::size_t node_count() const noexcept = 0;

  /// Releases the user's buffers and callables, before the entry goes into a cache. Returns false if the
  /// entry must be dropped instead.
  [[nodiscard]] virtual bool put_aside(Backend& backend) noexcept = 0;

  /// Is called just before the entry goes to the release thread, where it must not use its back end.
  virtual void evicted() noexcept {}

  CacheSection section;
};

/// Holds the topologies that an exec or a recorder has run before. The least recently used is evicted first,
/// and is destroyed once the launches so far have ended.
template <std::derived_from<Cached> Entry>
class TopologyCache : boost::noncopyable {
 public:
  TopologyCache(Backend& backend, CacheBound bound, Eviction eviction = Eviction::at_once) noexcept
      : backend_{backend}, bound_{bound}, eviction_{eviction} {}
  ~TopologyCache() {
    if (!backend_.idle()) set_bound({});
  }

  /// Lists the entries, the most recently used first.
  [[nodiscard]] auto entries() const noexcept {
    return slots_ | std::views::reverse |
           std::views::transform([](const Slot& slot) -> Entry& { return *slot.entry; });
  }

  /// Returns the most recently used entry for which `wanted` holds, or null.
  template <class Wanted>
  [[nodiscard]] Entry* find(const Wanted& wanted) const {
    for (Entry& entry : entries()) {
      if (wanted(entry)) return &entry;
    }
    return nullptr;
  }

  /// Whether an entry with so many nodes could be added without evicting another.
  [[nodiscard]] bool has_room_for(std::size_t nodes) const noexcept {
    const std::size_t all = nodes_ + weight(nodes);
    return (topologies_ < bound_.topologies || all <= bound_.nodes) && all <= bound_.most_nodes;
  }

  /// Entries that are kept one after another with the same nonzero `group` count as one topology.
  void keep(std::unique_ptr<Entry> entry, std::uint64_t group = 0) noexcept {
    const std::size_t nodes = entry->node_count();
    try {
      if (eviction_ == Eviction::on_request) evicted_.reserve(evicted_.size() + slots_.size() + 1);
      slots_.emplace_back();
    } catch (const std::bad_alloc&) {
      return drop(std::move(entry));  // Caching is optional.
    }
    slots_.back() = {std::move(entry), weight(nodes), group};
    topologies_ += is_alone(slots_.end() - 1) ? 1 : 0;
    nodes_ += weight(nodes);
    if (eviction_ == Eviction::at_once) return set_bound(bound_);
    while (overfull()) evicted_.push_back(take(*slots_.front().entry));
  }

  void release_evicted() noexcept {
    for (; !evicted_.empty(); evicted_.pop_back()) drop(std::move(evicted_.back()));
  }

  /// Null if `entry` is not in the cache.
  [[nodiscard]] std::unique_ptr<Entry> take(const Entry& entry) noexcept {
    const auto found =
        std::ranges::find_if(slots_, [&](const Slot& slot) { return slot.entry.get() == &entry; });
    if (found == slots_.end()) return nullptr;
    std::unique_ptr<Entry> taken = std::move(found->entry);
    nodes_ -= found->nodes;
    topologies_ -= is_alone(found) ? 1 : 0;
    slots_.erase(found);
    return taken;
  }

  /// Releases an entry that is not in the cache, in the same way as an evicted one.
  void drop(std::unique_ptr<Entry> entry) noexcept {
    entry->evicted();
    backend_.retire(std::move(entry));
  }

  [[nodiscard]] CacheBound bound() const noexcept { return bound_; }
  void set_bound(CacheBound bound) noexcept {
    bound_ = bound;
    release_evicted();
    while (overfull()) drop(take(*slots_.front().entry));
  }

  /// Counts an update or a step as a hit or a miss. The first instantiation replaces nothing, and is no miss.
  void count(Route route) noexcept {
    if (route == Route::cached) ++hits_;
    if ((route == Route::rebuilt || route == Route::partial) && std::exchange(instantiated_, true)) ++misses_;
  }
  [[nodiscard]] CacheStats stats() const noexcept { return {hits_, misses_, topologies_}; }

 private:
  struct Slot {
    std::unique_ptr<Entry> entry;
    std::size_t nodes = 0;
    std::uint64_t group = 0;
  };

  [[nodiscard]] bool overfull() const noexcept {
    return (topologies_ > bound_.topologies && nodes_ > bound_.nodes) || nodes_ > bound_.most_nodes;
  }

  /// Whether `slot` is the only entry of its group.
  [[nodiscard]] bool is_alone(std::vector<Slot>::const_iterator slot) const noexcept {
    return slot->group == 0 || ((slot == slots_.begin() || slot[-1].group != slot->group) &&
                                (slot + 1 == slots_.end() || slot[1].group != slot->group));
  }

  /// The number of nodes that an exec counts as, against the cache's bound.
  [[nodiscard]] static std::size_t weight(std::size_t nodes) noexcept {
    return std::max(nodes, threshold::least_cached_nodes);
  }

  Backend& backend_;
  CacheBound bound_;
  Eviction eviction_;
  std::vector<std::unique_ptr<Entry>> evicted_;
  std::vector<Slot> slots_;  // The most recently used is last.
  std::size_t topologies_ = 0;
  std::size_t nodes_ = 0;
  std::size_t hits_ = 0;
  std::size_t misses_ = 0;
  bool instantiated_ = false;
};

}  // namespace cudag::detail
