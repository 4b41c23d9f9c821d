#include "support/device.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

static_assert(std::ranges::forward_range<AccessedBy> && std::ranges::sized_range<AccessedBy> &&
              std::ranges::view<AccessedBy> && std::ranges::forward_range<LocationSet>);

TEST_CASE("sets of locations have the algebra of sets") {
  const LocationSet a{Device{2}, Host{}, Device{2}};
  const LocationSet b = std::vector{Device{2}, Device{5}};
  CHECK((std::vector<Location>(a.begin(), a.end()) == std::vector<Location>{Host{}, Device{2}}));
  CHECK((a | b).size() == 3);
  CHECK(((a & b) == LocationSet{Device{2}}));
  CHECK(((a - b) == LocationSet{Host{}}));
  CHECK(((a ^ b) == LocationSet{Host{}, Device{5}}));
  CHECK(((a & b) < a && a <= a && !(a <= b) && !(a >= b)));
  CHECK_FALSE(a.contains(Host::numa(0)));
  check_refused(Errc::bad_argument, {"NUMA node 1"}, [] { (void)LocationSet{Host::numa(1)}; });
  check_refused(Errc::bad_argument, {"empty"}, [] { (void)LocationSet{}.front(); });
}

TEST_CASE("accessed_by is a live set that writes through", "[gpu]") {
  SKIP_IF(!takes_hints(gpu), "the device has no concurrent managed access");
  const ManagedBuffer<int> a{1 << 19};
  const ManagedBuffer<int> b{1 << 19};
  AccessedBy view = a.accessed_by();
  CHECK((a.accessed_by().insert(gpu) && !a.accessed_by().insert(gpu) && view.contains(gpu)));
  CHECK((!view.erase(Host{}) && !view.erase(Host::numa(0))));
  view ^= {Host{}, gpu};
  CHECK((view == LocationSet{Host{}}));
  view |= gpu;
  b.accessed_by() = a.accessed_by();
  a.accessed_by() = a.accessed_by();
  CHECK((b.accessed_by() == view && view.size() == 2));
  view &= {gpu};
  CHECK((view.front() == gpu && view < b.accessed_by() && (b.accessed_by() - view).size() == 1));
  check_refused(Errc::bad_argument, {"NUMA"}, [&] { view.insert({Host{}, Host::numa(0)}); });
  view = b.accessed_by();
  CHECK(a.accessed_by().size() == 1);
  int visits = 0;
  for (const Location location : view) visits += static_cast<int>(view.erase({location, gpu}) > 0) * 10 + 1;
  CHECK(visits == 11);
  a.accessed_by().clear();
  CHECK((a.accessed_by().empty() && b.accessed_by().empty()));
}
