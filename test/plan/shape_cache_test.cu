#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("shapes that an exec has run come back from a bounded cache") {
  const auto out = filled(1, 0U);
  const auto shape = [&](unsigned length, unsigned amount) {
    const GraphDef g;
    Flow flow = g.fill(out, 0U);
    for (unsigned i = 0; i < length; ++i) flow = flow >> g.for_each(1, Add{}, out, amount);
    flow >> g.host([] {});
    return g;
  };
  const Stream stream{place()};
  GraphExec exec{place(), {.cache_size = 3}};
  for (unsigned step = 0; step < 12; ++step) {
    const unsigned length = step % 4 + 1;
    CHECK(exec.update(shape(length, step)).route == (step < 4 ? Route::rebuilt : Route::cached));
    run(exec);
    CHECK(first_of(out) == length * step);
  }
  CHECK(exec.cache_stats().hits == 8);
  CHECK(exec.cache_stats().misses == 3);

  for (unsigned i = 0; i < 1000; ++i) {
    const GraphDef g = shape(2, i);
    g.empty().named(std::to_string(i));
    exec.update(g);
    exec.launch(stream);
    REQUIRE(exec.cache_stats().size == 3);
  }
  exec.set_cache_size(1);
  CHECK(exec.cache_stats().size == 1);
  stream.sync();
  CHECK(first_of(out) == 2 * 999);
}
