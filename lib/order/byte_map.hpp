#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <memory_resource>

#include "order/uses.hpp"

namespace cudag::detail {

/// Maps every byte to a `Value`, which is stored once for each segment of adjacent bytes. Each graph buffer
/// and condition is an address space of its own.
template <class Value>
class ByteMap {
  using Key = std::pair<std::uintptr_t, std::uintptr_t>;  // The space, and a segment's first byte.
  using Segments = std::pmr::map<Key, Value>;

 public:
  using Iterator = typename Segments::iterator;

  /// `nodes` estimates how many nodes will add uses, and sizes the lookup cache.
  explicit ByteMap(std::uint32_t nodes)
      : last_{segments_.try_emplace({UINTPTR_MAX, UINTPTR_MAX}).first},
        recent_(std::bit_ceil(std::clamp(nodes, fewest_recent, most_recent)), last_) {}

  /// The segments that make up the bytes of `use`, which are split off where need be.
  std::pair<Iterator, Iterator> segments_of(const Use& use) {
    const auto space = reinterpret_cast<std::uintptr_t>(use.symbol);
    const Key from{space, use.begin};
    const Key to{space, use.end};
    auto first = recent(from);
    if (first->first != from) first = split(segments_.lower_bound(from), from);
    auto end = first;
    while (end->first < to) ++end;
    return {first, split(end, to)};
  }

  /// Merges a segment into the one before it, and returns the one after it.
  Iterator merge_back(Iterator segment) noexcept {
    if (Iterator& known = recent(segment->first); known == segment) known = last_;
    return segments_.erase(segment);
  }

  void clear() noexcept {
    for (auto segment = segments_.begin(); segment != last_;) segment = merge_back(segment);
  }

 private:
  static constexpr std::uint32_t fewest_recent = 8;
  static constexpr std::uint32_t most_recent = 8192;

  Iterator& recent(Key key) noexcept {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    return recent_[(key.first + key.second) * golden_ratio >> std::countl_zero(recent_.size() - 1)];
  }

  Iterator split(Iterator not_before, Key key) {
    if (not_before->first == key) return recent(key) = not_before;
    const Value whole = not_before == segments_.begin() ? Value{} : std::prev(not_before)->second;
    return recent(key) = segments_.emplace_hint(not_before, key, whole);
  }

  std::pmr::unsynchronized_pool_resource pool_;
  Segments segments_{&pool_};
  Iterator last_;  // A sentinel past every key, so that no increment has to climb the tree to `end()`.
  // Caches segments by a hash of their key. Most uses begin where a recent one began or ended, and
  // need no search.
  std::vector<Iterator> recent_;
};

}  // namespace cudag::detail
