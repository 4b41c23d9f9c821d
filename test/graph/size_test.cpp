#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a graph that doubles at every level is refused at the stated size") {
  GraphDef g;
  for (int i = 0; i < 1000; ++i) g.join();
  check_refused(Errc::unsupported, {std::to_string(max_embedded_nodes)}, [&] {
    for (int level = 0; level < 40; ++level) g.embed(g);
  });
  CHECK(g.size() == 1010);
}

TEST_CASE("a long chain is built, run and destroyed without deep recursion") {
  constexpr unsigned length = 200'000;
  const Buffer<unsigned> count{Host{}, {0U}};
  const GraphDef g;
  Node next = g.for_each(1, Add{}, count, 1);
  for (unsigned i = 1; i < length; ++i) next = (g.for_each(1, Add{}, count, 1) >> next).heads().front();
  check_refused(Errc::cycle, {"more"}, [&] { g.nodes().front() >> next; });
  GraphExec exec = g.instantiate(Host{});
  run(exec);
  CHECK(first_of(count) == length);
}
