#include "graph/letters.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a clone is independent, with its own conditions and graph buffers") {
  const GraphDef g;
  const auto n = add_nodes(g, "abc");
  n[2] >> n[0];
  n[1].destroy();
  const auto scratch = g.allocate<int>(1);
  const WhileNode loop = g.while_loop(g.condition(1));
  const GraphDef copy = g.clone();
  CHECK(edges(copy) == "ca ");
  CHECK(copy.counterpart(loop).condition() == copy.counterpart(loop.condition()));
  CHECK(copy.counterpart(loop).condition() != loop.condition());
  CHECK(copy.counterpart(scratch).node().graph() == copy);
  CHECK(copy.counterpart(loop.body()) == copy.counterpart(loop).body());
  copy.counterpart(n[0]).destroy();
  CHECK(edges(g) == "ca ");
  copy.join();
  check_refused(Errc::destroyed_node, {"\"a\""}, [&] { (void)copy.counterpart(n[0]); });
  check_refused(Errc::foreign_node, {"after"}, [&] { (void)copy.counterpart(g.join()); });
  check_refused(Errc::foreign_node, {}, [&] { (void)g.counterpart(copy.nodes().front()); });
}
