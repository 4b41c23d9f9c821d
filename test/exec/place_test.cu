#include "support/kernels.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("an exec refuses a stream or a buffer of another place", "[gpu]") {
  const GraphDef g;
  g.fill(filled(1, 0U), 1U).named("clear");
  check_refused(Errc::bad_argument, {"device 0", "host"},
                [&] { g.instantiate(place()).launch(Stream{Host{}}); });
  check_refused(Errc::unsupported, {"\"clear\"", "device 0"}, [&] { (void)g.instantiate(Host{}); });
  std::vector<int> pageable(1);
  g.if_then(g.condition()).then_body().fill(pageable, 1).named("inner");
  check_refused(Errc::unsupported, {"\"inner\"", "pageable"}, [&] { (void)g.instantiate(place()); });
}

TEST_CASE("a node can be placed on a device that exists", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const auto node = g.launch({}, store, out, 9).named("placed");
  node.set_device(Device{0});
  GraphExec exec{place()};
  CHECK(after(Route::rebuilt, exec, g, out) == 9);
  node.set_device(Device{Device::count()});
  check_refused(Errc::no_device, {"\"placed\"", "this machine has"}, [&] { exec.update(g); });
}
