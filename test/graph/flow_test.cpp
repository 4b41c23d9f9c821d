#include "graph/letters.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("flows mean what they look like") {
  const GraphDef g;
  const auto n = add_nodes(g, "abcde");
  const Flow flow = n[0] >> Flow{} >> (n[1] | (n[2] >> n[3])) >> n[4];
  CHECK(edges(g) == "cd ab ac be de ");
  CHECK(names(flow.heads()) == "a");
  CHECK(names(flow.tails()) == "e");
  const Flow left = flow >> g.empty().named("x");
  const Flow right = flow >> g.empty().named("y");
  CHECK(names(left.nodes()) == "abcdex");
  CHECK(names(right.nodes()) == "abcdey");
  n[4].bypass();
  CHECK(edges(g) == "cd ab ac bx by dx dy ");
}
