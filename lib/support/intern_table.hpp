#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "support/shared_object.hpp"

namespace cudag::detail {

/// Maps each function to a single value, which lives as long as the table. Finding a recently used value
/// takes no lock.
template <class Value, std::size_t Addresses>
class InternTable {
 public:
  /// The address of a function, followed by other addresses that distinguish entries for one function.
  using Key = std::array<std::uintptr_t, Addresses>;

  /// The value for `key`. If there is none, it is constructed from `arguments...`.
  template <class... A>
  const Value& find_or_add(Key key, const A&... arguments) {
    std::atomic<const Entry*>& recent = recent_for(key);
    const Entry* entry = recent.load(std::memory_order_acquire);
    if (entry == nullptr || !same_key(entry->first, key, std::make_index_sequence<Addresses>{}))
        [[unlikely]] {
      return look_up(recent, key, arguments...);
    }
    return entry->second;
  }

  /// Removes the entries whose keys point into `object`, and calls `visit` with each value. The values are
  /// not destroyed: their destructors may lie in `object`, and a cached program may still point to them.
  template <class F>
  void forget(SharedObject object, const F& visit) noexcept {
    const std::scoped_lock lock{mutex_};
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto entry = next++;
      if (std::ranges::none_of(entry->first, [&](auto address) { return object.contains(address); }))
        continue;
      recent_for(entry->first).store(nullptr, std::memory_order_relaxed);
      visit(entry->second);
      forgotten_.insert(entries_.extract(entry));
    }
  }

 private:
  using Entry = std::map<Key, Value>::value_type;

  // Comparing the arrays would call memcmp.
  template <std::size_t... Index>
  static bool same_key(const Key& a, const Key& b, std::index_sequence<Index...> /*all*/) noexcept {
    return ((a[Index] == b[Index]) && ...);
  }

  std::atomic<const Entry*>& recent_for(const Key& key) noexcept {
    constexpr std::size_t usual_alignment = 16;
    return recent_[key[0] / usual_alignment % recent_.size()];
  }

  template <class... A>
  [[gnu::noinline]] const Value& look_up(std::atomic<const Entry*>& recent, Key key, const A&... arguments) {
    const std::scoped_lock lock{mutex_};
    const Entry& entry = *entries_.try_emplace(key, arguments...).first;
    recent.store(&entry, std::memory_order_release);
    return entry.second;
  }

  std::array<std::atomic<const Entry*>, 1024> recent_{};
  std::mutex mutex_;
  std::map<Key, Value> entries_;
  std::multimap<Key, Value> forgotten_;
};

}  // namespace cudag::detail
