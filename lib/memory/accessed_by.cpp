#include <cudag/accessed_by.hpp>

#include "memory/memory.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace {

constexpr int most_devices = 63;

/// A location's bit in a `LocationSet`, or 0 if it has none.
std::uint64_t bit_or_none(Location location) {
  if (location.is_host()) return location == Host{} ? 1 : 0;
  const int ordinal = location.device().ordinal();
  return ordinal >= 0 && ordinal < most_devices ? std::uint64_t{2} << ordinal : 0;
}

}  // namespace

std::uint64_t LocationSet::bit_of(Location location) {
  if (const std::uint64_t bit = bit_or_none(location); bit != 0) return bit;
  if (location.is_device()) detail::check_device(location.device().ordinal());
  fail(Errc::bad_argument, "a set of locations holds Host{} and devices 0 to ", most_devices - 1, ", not ",
       to_string(location));
}

bool LocationSet::contains(Location location) const noexcept {
  return (members_ & bit_or_none(location)) != 0;
}

Location LocationSet::front() const {
  if (empty()) fail(Errc::bad_argument, "the set of locations is empty");
  return *begin();
}

AccessedBy::iterator& AccessedBy::iterator::operator++() {
  left_ = left_ - LocationSet{left_.front()};
  if (!left_.empty()) left_ = left_ & AccessedBy{pages_}.members();
  return *this;
}

AccessedBy::iterator AccessedBy::begin() const {
  iterator first;
  first.pages_ = pages_;
  first.left_ = members();
  return first;
}

LocationSet AccessedBy::members() const {
  if (!detail::keeps_advice(pages_)) return {};
  std::vector<int> ordinals(static_cast<std::size_t>(Device::count()) + 1, CU_DEVICE_INVALID);
  detail::read_advice(pages_, CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, ordinals);
  LocationSet found;
  for (const int ordinal : ordinals) {
    if (ordinal == CU_DEVICE_CPU) found = found | LocationSet{Host{}};
    if (ordinal >= 0) found = found | LocationSet{Device{ordinal}};
  }
  return found;
}

std::size_t AccessedBy::change_to(LocationSet wanted) const {
  LocationSet changes;
  for (const Location location : members() ^ wanted) {
    if (detail::can_be_advised(location)) changes = changes | LocationSet{location};
  }
  if (!detail::keeps_advice(pages_)) return 0;
  const auto set = [this](Location location, bool member) {
    detail::advise(pages_, member ? CU_MEM_ADVISE_SET_ACCESSED_BY : CU_MEM_ADVISE_UNSET_ACCESSED_BY,
                   location);
  };
  LocationSet done;
  try {
    for (const Location location : changes) {
      set(location, wanted.contains(location));
      done = done | LocationSet{location};
    }
  } catch (const Error&) {
    for (const Location location : done) set(location, !wanted.contains(location));
    throw;
  }
  return changes.size();
}

}  // namespace cudag
