#pragma once

#include <cudag/detail/memory.hpp>
#include <cudag/rebind_options.hpp>
#include <string>

namespace cudag::detail {

/// Decides which array a raw pointer to the start or end of a buffer belongs to. Where two arrays are
/// adjacent, one address is both the end of the lower and the start of the upper, so only the user can say
/// which is meant.
class RangeEnds {
 public:
  enum class Owner : unsigned char { buffer, neighbour, in_doubt };

  RangeEnds(const Slice& buffer, PointerPairs pairs);

  /// The owner of the address at `site`, which lies in the buffer or at its end.
  [[nodiscard]] Owner owner_of(const Op& call, Site site) const;

  /// The message that refuses a word whose owner is in doubt.
  [[nodiscard]] std::string doubt_about(const Op& call, Site site) const;

 private:
  /// The owner of a word that is where two arrays touch, in a call that takes ranges.
  [[nodiscard]] Owner owner_among_ranges(const Op& call, Site site) const;

  std::uintptr_t begin_;
  std::uintptr_t end_;
  std::uintptr_t below_;  // The lowest start of an array that could end where the buffer begins.
  bool end_is_free_ = false;
  PointerPairs pairs_;
};

}  // namespace cudag::detail
