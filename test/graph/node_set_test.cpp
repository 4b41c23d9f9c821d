#include <algorithm>
#include <random>
#include <ranges>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

static_assert(std::ranges::random_access_range<NodeSet>);

TEST_CASE("a NodeSet keeps insertion order through random insertions and erasures") {
  const unsigned count = GENERATE(1U, 4U, 9U, 70U);
  std::mt19937 random{count};
  const GraphDef g;
  std::vector<Node> nodes{Node{}};
  for (unsigned i = 0; i < count; ++i) nodes.push_back(g.join());
  NodeSet set;
  std::vector<Node> expected;

  for (unsigned edit = 0; edit < 2000; ++edit) {
    INFO(count << " nodes, edit " << edit);
    const Node& node = nodes[random() % nodes.size()];
    const bool present = std::ranges::count(expected, node) == 1;
    const bool growing = edit / 250 % 2 == 0;
    if (random() % 8 < (growing ? 7U : 1U)) {
      REQUIRE(set.insert(node) == !present);
      if (!present) expected.push_back(node);
    } else {
      REQUIRE(set.erase(node) == present);
      std::erase(expected, node);
    }
    REQUIRE(std::ranges::equal(set, expected));
    REQUIRE(std::ranges::count_if(nodes, [&](const Node& any) { return set.contains(any); }) ==
            std::ssize(expected));
    if (!expected.empty()) REQUIRE(set[edit % set.size()] == expected[edit % set.size()]);
  }
}

TEST_CASE("a NodeSet can be emptied through its own iterators, and a copy keeps its members") {
  const GraphDef g;
  const std::vector<Node> nodes{g.join(), g.join(), g.join(), g.join()};
  NodeSet set{nodes};
  set.erase(set.begin()[1]);
  const NodeSet copy = set;
  while (!set.empty()) REQUIRE(set.erase(*set.begin()));
  CHECK(std::ranges::equal(copy | std::views::reverse, std::vector{nodes[3], nodes[2], nodes[0]}));
}
