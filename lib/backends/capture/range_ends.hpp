#pragma once

#include <cudag/detail/memory.hpp>
#include <cudag/rebind_options.hpp>

namespace cudag::detail {

/// Tells what a raw pointer to an edge of a buffer belongs to. Where arrays touch, one address is both the
/// end of the lower and the start of the upper, so only the call's other arguments can say which is meant.
class RangeEnds {
 public:
  RangeEnds(const Slice& buffer, std::size_t element_bytes, const RebindOptions& options);

  /// Whether the word at `site`, which lies in the buffer or ends it, is the buffer's. Throws
  /// `Errc::bad_argument` if that is in doubt.
  [[nodiscard]] bool belongs(const Op& call, Site site) const;

 private:
  /// Whether the word at `site` ends a range that begins at `lowest` or above.
  [[nodiscard]] bool ends_range(const Op& call, Site site, std::uintptr_t lowest) const;
  [[nodiscard]] bool takes_length(const Op& call, std::size_t range_bytes) const;

  std::uintptr_t begin_;
  std::uintptr_t end_;
  std::uintptr_t below_;  // The lowest start of an array that could end where the buffer begins.
  bool end_is_free_ = false;
  std::size_t element_bytes_;
  PointerPairs pairs_;
  bool checked_;
};

}  // namespace cudag::detail
