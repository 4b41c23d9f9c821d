#pragma once

#include <bit>
#include <compare>
#include <concepts>
#include <cstdint>
#include <cudag/location.hpp>
#include <initializer_list>
#include <iterator>

namespace cudag {

namespace detail {
template <class Range>
concept LocationRange = requires(Range& range) {
  { *std::begin(range) } -> std::convertible_to<Location>;
};
}  // namespace detail

/// A plain set of `Host{}` and devices, in that order. A NUMA node cannot be a member: naming one, other
/// than to `contains`, throws `Errc::bad_argument`.
class CUDAG_API LocationSet {
 public:
  class iterator {
   public:
    using value_type = Location;
    using difference_type = std::ptrdiff_t;
    using iterator_category = std::input_iterator_tag;
    using iterator_concept = std::forward_iterator_tag;

    iterator() = default;
    Location operator*() const noexcept {
      return (left_ & 1) != 0 ? Location{Host{}} : Location{Device{std::countr_zero(left_) - 1}};
    }
    iterator& operator++() noexcept {
      left_ &= left_ - 1;
      return *this;
    }
    iterator operator++(int) noexcept {
      const iterator before = *this;
      ++*this;
      return before;
    }
    friend bool operator==(iterator, iterator) = default;

   private:
    friend class LocationSet;
    explicit iterator(std::uint64_t left) noexcept : left_{left} {}

    std::uint64_t left_ = 0;
  };
  using value_type = Location;

  LocationSet() = default;
  LocationSet(std::initializer_list<Location> locations) {
    for (const Location location : locations) members_ |= bit_of(location);
  }
  template <detail::LocationRange Range>
    requires(!std::is_same_v<std::remove_cvref_t<Range>, LocationSet>)
  LocationSet(Range&& locations) {
    for (const Location location : locations) members_ |= bit_of(location);
  }

  [[nodiscard]] iterator begin() const noexcept { return iterator{members_}; }
  [[nodiscard]] iterator end() const noexcept { return {}; }
  [[nodiscard]] std::size_t size() const noexcept {
    return static_cast<std::size_t>(std::popcount(members_));
  }
  [[nodiscard]] bool empty() const noexcept { return members_ == 0; }
  [[nodiscard]] bool contains(Location location) const noexcept;

  /// Throws `Errc::bad_argument` if the set is empty.
  [[nodiscard]] Location front() const;

 private:
  friend LocationSet operator|(LocationSet, LocationSet) noexcept;
  friend LocationSet operator^(LocationSet, LocationSet) noexcept;
  static std::uint64_t bit_of(Location location);

  std::uint64_t members_ = 0;  // The host, then a bit for each device.
};

/// Set algebra. An `AccessedBy` serves on either side.
inline LocationSet operator|(LocationSet a, LocationSet b) noexcept {
  a.members_ |= b.members_;
  return a;
}
inline LocationSet operator^(LocationSet a, LocationSet b) noexcept {
  a.members_ ^= b.members_;
  return a;
}
inline LocationSet operator-(LocationSet a, LocationSet b) noexcept { return (a | b) ^ b; }
inline LocationSet operator&(LocationSet a, LocationSet b) noexcept { return a - (a - b); }

/// `<=` means "is a subset of".
inline bool operator==(LocationSet a, LocationSet b) noexcept { return (a ^ b).empty(); }
inline std::partial_ordering operator<=>(LocationSet a, LocationSet b) noexcept {
  if (a == b) return std::partial_ordering::equivalent;
  if ((a - b).empty()) return std::partial_ordering::less;
  return (b - a).empty() ? std::partial_ordering::greater : std::partial_ordering::unordered;
}

}  // namespace cudag
