#include <algorithm>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("what waits behind a blocked stream holds up no release that is due") {
  const Stream blocked{place()};
  const Stream other{place()};
  const auto cell = filled(1, 0U);
  struct Launched {
    std::optional<GraphExec> exec;
    std::weak_ptr<const void> owned;
  };
  const auto make = [&] {
    const GraphDef g;
    const auto token = std::make_shared<int>();
    g.fill(cell, 1U).keep_alive(token);
    return Launched{g.instantiate(place(), {.upload = true}), token};
  };
  std::vector<Launched> behind(20);
  std::ranges::generate(behind, make);
  Launched before = make();
  Launched beside = make();

  // It is launched first and retired last, so the order of retiring must not count.
  Gate first{blocked};
  before.exec->launch(blocked);
  Gate second{blocked};
  for (Launched& each : behind) each.exec->launch(blocked);
  for (Launched& each : behind) each.exec.reset();
  before.exec.reset();
  beside.exec->launch(other);
  beside.exec.reset();
  const auto gone = [&] {
    return std::ranges::count_if(behind, [](auto& each) { return each.owned.expired(); });
  };

  CHECK(eventually([&] { return beside.owned.expired(); }));
  CHECK(!before.owned.expired());
  first.open();
  CHECK(eventually([&] { return before.owned.expired(); }));
  CHECK(gone() == 0);
  CHECK(second.holding());
  second.open();
  CHECK(eventually([&] { return gone() == 20; }));
}
