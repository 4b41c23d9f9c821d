#pragma once

#include <ranges>

#include "program/backend.hpp"

namespace cudag::detail {

/// A cache is within its bound if it has at most so many shapes, or if they have at most so many nodes.
struct CacheBound {
  std::size_t shapes = 0;
  std::size_t nodes = 0;
};

/// When a shape that a new one pushes out goes to the release thread. Destroying an exec there stalls a
/// launch that is being made, and one usually follows.
enum class Eviction : unsigned char { at_once, on_request };

/// What waits in a `TopologyCache`.
struct Cached : Retired {
  /// Comes just before it goes to the release thread, where it must not touch its back end.
  virtual void evicted() noexcept {}
};

/// The shapes that an exec or a recorder has run before. The least recently used goes first, once the
/// launches so far have ended.
template <std::derived_from<Cached> Entry>
class TopologyCache : boost::noncopyable {
 public:
  TopologyCache(Backend& backend, CacheBound bound, Eviction eviction = Eviction::at_once) noexcept
      : backend_{backend}, bound_{bound}, eviction_{eviction} {}
  ~TopologyCache() {
    if (!backend_.idle()) set_bound({});
  }

  /// The most recently used is first.
  [[nodiscard]] auto entries() const noexcept {
    return slots_ | std::views::reverse |
           std::views::transform([](const Slot& slot) -> Entry& { return *slot.entry; });
  }

  /// The first of them for which `wanted` holds, or null.
  template <class Wanted>
  [[nodiscard]] Entry* find(const Wanted& wanted) const {
    for (Entry& entry : entries()) {
      if (wanted(entry)) return &entry;
    }
    return nullptr;
  }

  /// Whether one more shape would push out none.
  [[nodiscard]] bool has_room_for(std::size_t nodes) const noexcept {
    return shapes_ < bound_.shapes || nodes_ + weight(nodes) <= bound_.nodes;
  }

  /// Entries that are kept one after another with the same `shape`, if that is not 0, count as one.
  void keep(std::unique_ptr<Entry> entry, std::size_t nodes, std::uint64_t shape = 0) noexcept {
    try {
      if (eviction_ == Eviction::on_request) pushed_out_.reserve(pushed_out_.size() + slots_.size() + 1);
      slots_.emplace_back();
    } catch (const std::bad_alloc&) {
      return drop(std::move(entry));  // Keeping a shape is optional.
    }
    slots_.back() = {std::move(entry), weight(nodes), shape};
    shapes_ += is_alone(slots_.end() - 1) ? 1 : 0;
    nodes_ += weight(nodes);
    if (eviction_ == Eviction::at_once) return set_bound(bound_);
    while (overfull()) pushed_out_.push_back(take(*slots_.front().entry));
  }

  void release_pushed_out() noexcept {
    for (; !pushed_out_.empty(); pushed_out_.pop_back()) drop(std::move(pushed_out_.back()));
  }

  /// Null if `entry` is not in the cache.
  [[nodiscard]] std::unique_ptr<Entry> take(const Entry& entry) noexcept {
    const auto found =
        std::ranges::find_if(slots_, [&](const Slot& slot) { return slot.entry.get() == &entry; });
    if (found == slots_.end()) return nullptr;
    std::unique_ptr<Entry> taken = std::move(found->entry);
    nodes_ -= found->nodes;
    shapes_ -= is_alone(found) ? 1 : 0;
    slots_.erase(found);
    return taken;
  }

  /// Releases a shape that is not in the cache as it would one that is.
  void drop(std::unique_ptr<Entry> entry) noexcept {
    entry->evicted();
    backend_.retire(std::move(entry));
  }

  [[nodiscard]] CacheBound bound() const noexcept { return bound_; }
  void set_bound(CacheBound bound) noexcept {
    bound_ = bound;
    release_pushed_out();
    while (overfull()) drop(take(*slots_.front().entry));
  }

  /// Counts an update or an exec node. The first instantiation replaces nothing, and is no miss.
  void count(Route route) noexcept {
    if (route == Route::cached) ++hits_;
    if (route == Route::rebuilt && std::exchange(instantiated_, true)) ++misses_;
  }
  [[nodiscard]] CacheStats stats() const noexcept { return {hits_, misses_, shapes_}; }

 private:
  struct Slot {
    std::unique_ptr<Entry> entry;
    std::size_t nodes = 0;
    std::uint64_t shape = 0;
  };

  [[nodiscard]] bool overfull() const noexcept { return shapes_ > bound_.shapes && nodes_ > bound_.nodes; }

  /// Whether it is all that there is of its shape.
  [[nodiscard]] bool is_alone(std::vector<Slot>::const_iterator slot) const noexcept {
    return slot->shape == 0 || ((slot == slots_.begin() || slot[-1].shape != slot->shape) &&
                                (slot + 1 == slots_.end() || slot[1].shape != slot->shape));
  }

  /// A small exec takes memory too, and each one makes a search longer.
  [[nodiscard]] static std::size_t weight(std::size_t nodes) noexcept {
    constexpr std::size_t least = 512;
    return std::max(nodes, least);
  }

  Backend& backend_;
  CacheBound bound_;
  Eviction eviction_;
  std::vector<std::unique_ptr<Entry>> pushed_out_;
  std::vector<Slot> slots_;  // The most recently used is last.
  std::size_t shapes_ = 0;
  std::size_t nodes_ = 0;
  std::size_t hits_ = 0;
  std::size_t misses_ = 0;
  bool instantiated_ = false;
};

}  // namespace cudag::detail
