#include "inspect/pictures.hpp"
#include "inspect/text.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("nodes, edges, reports and errors print readably, also in Catch2") {
  const GraphDef g;
  const auto load = g.join().named("load");
  const auto kernel = g.launch({.grid = {2, 3, 4}, .block = 32}, scale_rows<int>, nullptr, 1);
  const auto gone = g.join();
  load >> (kernel | gone);
  gone.destroy();
  CHECK(Catch::Detail::stringify(load) == "\"load\"");
  check_mentions(Catch::Detail::stringify(g.edges().front()),
                 {"\"load\" -> kernel node #1 (", "scale_rows<int>"});
  CHECK(Catch::Detail::stringify(kernel.pred()) == "{\"load\"}");
  CHECK(printed(NodeSet{gone, Node{}}) == "{destroyed node #2, no node}");
  CHECK(Catch::Detail::stringify(Route::cached) == "cached");
  CHECK(Catch::Detail::stringify(UpdateReport{Route::rebuilt, 2, 1, "why"}) ==
        "rebuilt: 2 nodes changed, 1 driver call (why)");
  CHECK(printed(Error{Errc::cycle, "it closes one"}) == "cycle: it closes one");
  CHECK(printed(Hazard{load, kernel, "they race"}) == "they race");
  CHECK(printed(kernel.config()) == "grid 2x3x4, block 32");
  CHECK(printed(CacheStats{1, 2, 3}) == "hits 1, misses 2, size 3");
  CHECK(printed(Device{1}) + printed(Errc::driver) + printed(NodeKind::fill) + printed(EdgeKind::full) ==
        "device 1driverfillfull");
}
