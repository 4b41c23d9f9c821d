#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("topologies that an exec has run come back from a bounded cache") {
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
    g.join().named(std::to_string(i));
    exec.update(g);
    exec.launch(stream);
    REQUIRE(exec.cache_stats().size == 3);
  }
  exec.set_cache_size(1);
  CHECK(exec.cache_stats().size == 1);
  stream.sync();
  CHECK(first_of(out) == 2 * 999);
}

TEST_CASE("among cached topologies of one size, a graph finds its own, however it is described") {
  constexpr unsigned length = 5;
  const auto out = filled(1, 0U);
  // A chain of additions, with a fill in place of the one at `at`.
  const auto shape = [&](unsigned at, unsigned amount) {
    const GraphDef g;
    std::vector<Node> chain(length);
    for (unsigned n = 0; n < length; ++n) {
      const unsigned i = amount % 3 == 0 ? n : length - 1 - n;
      chain[i] = i == at ? Node{g.fill(out, 0U)} : Node{g.for_each(1, Add{}, out, amount)};
      chain[i].named(std::to_string(i));
    }
    for (unsigned i = 1; i < length; ++i) chain[i - 1] >> chain[i];
    if (amount > 8) chain.front() >> chain.back();
    return g;
  };
  GraphExec exec{place(), {.cache_size = 3}};
  for (unsigned step = 0; step < 16; ++step) {
    CHECK(exec.update(shape(step % 4, step)).route == (step < 4 ? Route::rebuilt : Route::cached));
    run(exec);
    CHECK(first_of(out) == (length - 1 - step % 4) * step);
  }
}
