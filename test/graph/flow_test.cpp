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
  const Flow left = flow >> g.join().named("x");
  const Flow right = flow >> g.join().named("y");
  CHECK(names(left.nodes()) == "abcdex");
  CHECK(names(right.nodes()) == "abcdey");
  n[4].bypass();
  CHECK(edges(g) == "cd ab ac bx by dx dy ");
}

TEST_CASE("flows that grow from one flow, at either end, keep their own nodes") {
  const GraphDef g;
  const auto n = add_nodes(g, "abcdefghijklmnopqrstuvwxyz");
  std::vector<std::pair<Flow, std::string>> flows{{n[0], "a"}};
  for (std::size_t i = 1; i < n.size(); ++i) {
    // Each but the first is extended twice, so that one of the two finds the room taken.
    for (const auto& [flow, letters] : {flows.back(), flows[flows.size() / 2]}) {
      if (letters.find(n[i].name()) != std::string::npos) continue;
      if (i % 3 != 0) flows.emplace_back(flow | n[i], letters + n[i].name());
      flows.emplace_back(n[i] | flow, n[i].name() + letters);
    }
  }
  for (const auto& [flow, letters] : flows) {
    CHECK(names(flow.heads()) == letters);
    CHECK(names(flow.tails()) == letters);
    CHECK(names(flow.nodes()) == letters);
  }
  Flow chain;
  for (const Node& node : std::span{n}.first(12)) chain = node >> chain;
  CHECK(names(chain.nodes()) == "lkjihgfedcba");
  CHECK(names(chain.heads()) == "l");
  CHECK(names(chain.tails()) == "a");
}
