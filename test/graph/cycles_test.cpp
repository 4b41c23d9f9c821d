#include <algorithm>
#include <bitset>
#include <random>
#include <set>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("cycles are found in large graphs that are wired against creation order") {
  std::mt19937 random{7};
  const GraphDef g;
  std::vector<Node> nodes(2000);
  for (Node& node : nodes) node = g.join();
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
  for (Node& node : nodes) node = g.join();
  for (std::size_t i = 2; i < nodes.size(); ++i) nodes[i - 2] >> nodes[i];
  check_refused(Errc::cycle, {}, [&] { nodes[298] >> nodes[0]; });
  nodes[299] >> nodes[0];
  const Node last = g.join();
  nodes[298] >> last;
  check_refused(Errc::cycle, {}, [&] { last >> nodes[1]; });
  const GraphDef copy = g.clone();
  check_refused(Errc::cycle, {}, [&] { copy.counterpart(nodes[0]) >> copy.counterpart(nodes[1]); });
  CHECK(copy.edges().size() == 300);
}

TEST_CASE("an edge is refused just if it closes a cycle, while nodes and edges come and go") {
  constexpr std::size_t size = 48;
  std::mt19937 random{11};
  for (int round = 0; round < 20; ++round) {
    const GraphDef g;
    std::vector<Node> nodes(size);
    for (Node& node : nodes) node = g.join();
    std::array<std::bitset<size>, size> after{};
    const auto reaches = [&](std::size_t from, std::size_t to) {
      std::bitset<size> reached = after[from];
      for (std::bitset<size> before; before != reached;) {
        before = reached;
        for (std::size_t i = 0; i < size; ++i) reached |= before[i] ? after[i] : std::bitset<size>{};
      }
      return static_cast<bool>(reached[to]);
    };
    int wrong = 0;
    for (int step = 0; step < 600; ++step) {
      const std::size_t from = random() % size;
      const std::size_t to = (from + 1 + random() % (size - 1)) % size;
      if (random() % (4 + round) == 0) {
        nodes[from].destroy();
        nodes[from] = g.join();
        after[from].reset();
        for (auto& set : after) set.reset(from);
        continue;
      }
      const bool closes = reaches(to, from);
      try {
        nodes[from] >> nodes[to];
        after[from].set(to);
        wrong += closes ? 1 : 0;
      } catch (const Error& error) {
        wrong += closes && error.code() == Errc::cycle ? 0 : 1;
      }
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("a tree that is wired in any order knows its paths, and refuses each edge back") {
  std::mt19937 random{5};
  for (std::size_t round = 0; round < 40; ++round) {
    const GraphDef g;
    std::vector<Node> nodes(60);
    for (Node& node : nodes) node = g.join();
    std::ranges::shuffle(nodes, random);
    std::vector<std::pair<std::size_t, std::size_t>> edges;
    for (std::size_t i = 1; i < nodes.size(); ++i)
      edges.emplace_back(i - 1 - random() % std::min(i, 1 + round % 4), i);
    std::ranges::shuffle(edges, random);
    for (const auto& [from, to] : edges) nodes[from] >> nodes[to];
    CHECK(std::ranges::all_of(nodes,
                              [&](const Node& node) { return node == nodes[0] || reaches(nodes[0], node); }));
    check_refused(Errc::cycle, {}, [&] { nodes[1 + round] >> nodes[0]; });
    for (const auto& [from, to] : std::span{edges}.first(5))
      check_refused(Errc::cycle, {}, [&, from = from, to = to] { nodes[to] >> nodes[from]; });
  }
}

TEST_CASE("nodes that are inserted again and again at one place keep their order") {
  std::mt19937 random{3};
  for (const unsigned percent_backwards : {0U, 100U, 50U}) {
    const GraphDef g;
    std::vector<Node> front{g.join()};
    std::vector<Node> back{g.join()};
    front[0] >> back[0];
    for (int i = 0; i < 3000; ++i) {
      const Node node = g.join();
      front.back() >> node >> back.back();
      front.back().succ().erase(back.back());
      (random() % 100 < percent_backwards ? back : front).push_back(node);
    }
    front.insert(front.end(), back.rbegin(), back.rend());
    // A rank out of order would let the edge between two neighbours be turned round.
    std::size_t refused = 0;
    for (std::size_t i = 1; i < front.size(); ++i) {
      try {
        front[i] >> front[i - 1];
      } catch (const Error&) {
        ++refused;
      }
    }
    CHECK(refused == front.size() - 1);
  }
}
