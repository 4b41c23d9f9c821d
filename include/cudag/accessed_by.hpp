#pragma once

#include <cudag/detail/memory.hpp>
#include <cudag/location_set.hpp>

namespace cudag {

/// The places that keep every page of a managed buffer mapped, as a live set: reading it asks the driver,
/// and editing it gives advice. A loop over it visits each original member that remains.
///
/// An edit that throws has changed nothing. A place whose hint is skipped does not become a member.
class CUDAG_API AccessedBy {
 public:
  class CUDAG_API iterator {
   public:
    using value_type = Location;
    using difference_type = std::ptrdiff_t;
    using iterator_category = std::input_iterator_tag;
    using iterator_concept = std::forward_iterator_tag;

    iterator() = default;
    Location operator*() const { return left_.front(); }
    iterator& operator++();
    iterator operator++(int) {
      iterator before = *this;
      ++*this;
      return before;
    }
    friend bool operator==(const iterator& a, const iterator& b) noexcept { return a.left_ == b.left_; }

   private:
    friend class AccessedBy;
    detail::Slice pages_;
    LocationSet left_;
  };
  using value_type = Location;

  AccessedBy() = default;
  explicit AccessedBy(detail::Slice pages) noexcept : pages_{std::move(pages)} {}
  AccessedBy(const AccessedBy&) = default;

  /// A named set is a view: assigning another set to it only points it elsewhere.
  AccessedBy& operator=(const AccessedBy&) & = default;

  // NOLINTBEGIN(misc-unconventional-assign-operator): these write through, as a proxy does.
  /// `a.accessed_by() = b.accessed_by()` and `a.accessed_by() = {Host{}, device}` replace the members.
  void operator=(const AccessedBy& other) && { assign(other); }
  void operator=(std::initializer_list<Location> locations) & { assign(locations); }
  void operator=(std::initializer_list<Location> locations) && { assign(locations); }
  void operator=(LocationSet locations) & { assign(locations); }
  void operator=(LocationSet locations) && { assign(locations); }
  // NOLINTEND(misc-unconventional-assign-operator)

  [[nodiscard]] iterator begin() const;
  [[nodiscard]] iterator end() const noexcept { return {}; }
  [[nodiscard]] std::size_t size() const { return members().size(); }
  [[nodiscard]] bool empty() const { return members().empty(); }
  [[nodiscard]] bool contains(Location location) const { return members().contains(location); }
  [[nodiscard]] Location front() const { return members().front(); }

  /// Each returns whether the set changed.
  bool insert(Location location) const { return insert(LocationSet{location}) != 0; }
  bool erase(Location location) const { return contains(location) && erase(LocationSet{location}) != 0; }

  /// Each returns how many members it added or removed.
  std::size_t insert(LocationSet locations) const { return change_to(members() | locations); }
  std::size_t erase(LocationSet locations) const { return change_to(members() - locations); }
  std::size_t insert(std::initializer_list<Location> list) const { return insert(LocationSet{list}); }
  std::size_t erase(std::initializer_list<Location> list) const { return erase(LocationSet{list}); }

  void assign(LocationSet locations) const { change_to(locations); }
  void clear() const { assign({}); }

  const AccessedBy& operator|=(LocationSet locations) const { return become(members() | locations); }
  const AccessedBy& operator&=(LocationSet locations) const { return become(members() & locations); }
  const AccessedBy& operator-=(LocationSet locations) const { return become(members() - locations); }
  const AccessedBy& operator^=(LocationSet locations) const { return become(members() ^ locations); }
  template <std::convertible_to<Location> Place>
  const AccessedBy& operator|=(Place location) const {
    return *this |= LocationSet{location};
  }
  template <std::convertible_to<Location> Place>
  const AccessedBy& operator-=(Place location) const {
    erase(Location{location});
    return *this;
  }

 private:
  [[nodiscard]] LocationSet members() const;
  std::size_t change_to(LocationSet wanted) const;
  const AccessedBy& become(LocationSet wanted) const {
    change_to(wanted);
    return *this;
  }

  detail::Slice pages_;
};

}  // namespace cudag

template <>
inline constexpr bool std::ranges::enable_view<cudag::AccessedBy> = true;
template <>
inline constexpr bool std::ranges::enable_borrowed_range<cudag::AccessedBy> = true;
