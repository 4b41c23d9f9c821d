#include <algorithm>
#include <random>
#include <set>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("cycles are found in large graphs that are wired against creation order") {
  std::mt19937 random{7};
  const GraphDef g;
  std::vector<Node> nodes(2000);
  for (Node& node : nodes) node = g.empty();
  std::ranges::shuffle(nodes, random);
  std::vector<std::pair<std::size_t, std::size_t>> wanted;
  for (std::size_t i = 1; i < nodes.size(); ++i) {
    wanted.emplace_back(i - 1, i);
    wanted.emplace_back(random() % i, i);
  }
  for (std::size_t from = 0; from < 40; ++from) {
    for (std::size_t to = 40; to < 80; ++to) wanted.emplace_back(from, to);
  }
  std::ranges::shuffle(wanted, random);
  for (const auto& [from, to] : wanted) nodes[from] >> nodes[to];
  CHECK(g.edges().size() == std::set(wanted.begin(), wanted.end()).size());
  for (const auto& [from, to] : std::span{wanted}.first(50)) {
    check_refused(Errc::cycle, {}, [&, from = from, to = to] { nodes[to] >> nodes[from]; });
    CHECK(nodes[from].succ().erase(nodes[to]));
    CHECK(nodes[to].pred().insert(nodes[from]));
  }
}

TEST_CASE("a graph that was wired forwards takes its first backward edge, and refuses a cycle") {
  const GraphDef g;
  std::vector<Node> nodes(300);
  for (Node& node : nodes) node = g.empty();
  for (std::size_t i = 2; i < nodes.size(); ++i) nodes[i - 2] >> nodes[i];
  check_refused(Errc::cycle, {}, [&] { nodes[298] >> nodes[0]; });
  nodes[299] >> nodes[0];
  const Node last = g.empty();
  nodes[298] >> last;
  check_refused(Errc::cycle, {}, [&] { last >> nodes[1]; });
  const GraphDef copy = g.clone();
  check_refused(Errc::cycle, {}, [&] { copy.counterpart(nodes[0]) >> copy.counterpart(nodes[1]); });
  CHECK(copy.edges().size() == 300);
}
