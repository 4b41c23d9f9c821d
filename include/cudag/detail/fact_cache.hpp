#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace cudag::detail {

/// Caches `Size` integers that are costly to query. All members are thread-safe and lock-free. A value shares
/// one word with its valid bit, so a hit is one relaxed load.
template <std::size_t Size>
class FactCache {
 public:
  static constexpr std::size_t size = Size;

  /// The fact at `index`, or else what `miss()` gives. An index past the end always misses.
  template <class Miss>
  int find(std::size_t index, const Miss& miss) const {
    const std::uint64_t word = index < Size ? words_[index].load(std::memory_order_relaxed) : 0;
    return __builtin_expect(word != 0, 1) ? value_of(word) : miss();
  }

  /// Stores `value` and returns it.
  int remember(std::size_t index, int value) noexcept {
    words_[index].store(word_of(value), std::memory_order_relaxed);
    return value;
  }

 private:
  static constexpr std::uint64_t known = std::uint64_t{1} << 32;
  static std::uint64_t word_of(int value) noexcept { return known | static_cast<std::uint32_t>(value); }
  static int value_of(std::uint64_t word) noexcept { return static_cast<int>(word); }

  std::array<std::atomic<std::uint64_t>, Size> words_{};
};

}  // namespace cudag::detail
