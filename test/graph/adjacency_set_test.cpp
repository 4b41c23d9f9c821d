#include <algorithm>
#include <random>
#include <set>

#include "graph/letters.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

/// Edges between numbers, kept the plain way.
struct Reference {
  using Pair = std::pair<unsigned, unsigned>;

  [[nodiscard]] bool reaches(unsigned from, unsigned to) const {
    std::set<unsigned> seen{from};
    for (std::size_t before = 0; before != seen.size();) {
      before = seen.size();
      for (const auto& [a, b] : pairs) {
        if (seen.contains(a)) seen.insert(b);
      }
    }
    return seen.contains(to);
  }
  [[nodiscard]] bool has(Pair pair) const { return std::ranges::count(pairs, pair) > 0; }

  std::vector<Pair> pairs;
};

}  // namespace

static_assert(std::ranges::view<AdjacencySet> && std::ranges::sized_range<AdjacencySet>);
static_assert(std::ranges::forward_range<GraphRange<Node>> && std::ranges::forward_range<GraphRange<Edge>>);

TEST_CASE("random edits of adjacency sets match a plain reference, refused ones too") {
  const unsigned seed = GENERATE(range(1U, 21U));
  std::mt19937 random{seed};
  const unsigned count = 3 + 2 * seed;
  const auto any = [&](unsigned n) { return static_cast<unsigned>(random() % n); };
  const GraphDef g;
  std::vector<Node> nodes;
  for (unsigned i = 0; i < count; ++i) nodes.push_back(g.join());
  Reference reference;

  for (int step = 0; step < 300; ++step) {
    INFO("seed " << seed << ", step " << step);
    const unsigned owner = any(count);
    const bool forward = any(2) == 0;
    const auto pair = [&](unsigned other) {
      return forward ? Reference::Pair{owner, other} : Reference::Pair{other, owner};
    };
    std::vector<unsigned> chosen;
    std::vector<Node> operand;
    for (unsigned n = any(4); n > 0; --n) operand.push_back(nodes[chosen.emplace_back(any(count))]);

    enum { unite, unite_too, assign, toggle, subtract, intersect, replace, ways };
    const unsigned way = any(ways);
    Reference next = reference;
    bool cycle = false;
    for (const unsigned other : way <= toggle ? chosen : std::vector<unsigned>{}) {
      cycle = cycle || reference.reaches(pair(other).second, pair(other).first);
      if (!next.has(pair(other))) next.pairs.push_back(pair(other));
    }
    for (unsigned other = 0; other < count; ++other) {
      const bool named = std::ranges::count(chosen, other) > 0;
      const bool goes = named ? way == subtract || (way == toggle && reference.has(pair(other)))
                              : way == assign || way == intersect;
      if (goes) std::erase(next.pairs, pair(other));
      if (way == replace)
        std::erase_if(next.pairs, [&](auto edge) { return edge.first == owner || edge.second == owner; });
    }

    const auto edit = [&] {
      const AdjacencySet set = forward ? nodes[owner].succ() : nodes[owner].pred();
      if (way == unite) set |= operand;
      if (way == unite_too) forward ? nodes[owner] >> operand : operand >> nodes[owner];
      if (way == assign) set.assign(operand);
      if (way == toggle) set ^= operand;
      if (way == subtract) set -= operand;
      if (way == intersect) set &= operand;
      if (way == replace) std::exchange(nodes[owner], g.join()).destroy();
    };
    if (cycle) {
      check_refused(Errc::cycle, {}, edit);
    } else {
      edit();
      reference = next;
    }

    std::vector<Edge> expected;
    std::vector<Node> after;
    std::vector<Node> before;
    for (const auto& [from, to] : reference.pairs) {
      expected.push_back({nodes[from], nodes[to]});
      if (from == owner) after.push_back(nodes[to]);
      if (to == owner) before.push_back(nodes[from]);
    }
    REQUIRE(std::ranges::equal(g.edges(), expected));
    REQUIRE(std::ranges::equal(nodes[owner].succ(), after));
    REQUIRE(std::ranges::equal(nodes[owner].pred(), before));
  }
}

TEST_CASE("a refused assignment leaves every edge in place") {
  const GraphDef g;
  const auto n = add_nodes(g, "abcdx");
  n[0] >> n[1] >> n[2];
  n[4].destroy();
  check_refused(Errc::cycle, {R"(cannot add edge "c" -> "a": it closes the cycle a -> b -> c -> a)"},
                [&] { n[2] >> n[0]; });
  check_refused(Errc::cycle, {"b -> b"}, [&] { n[1].succ() = {n[3], n[1]}; });
  check_refused(Errc::destroyed_node, {}, [&] { n[1].succ() = {n[3], n[4]}; });
  check_refused(Errc::foreign_node, {"\"b\""}, [&] { n[1].succ() = {n[3], GraphDef{}.join()}; });
  check_refused(Errc::foreign_node, {"\"b\""}, [&] { (void)(n[1] | GraphDef{}.join()); });
  check_refused(Errc::bad_argument, {"kernel"}, [&] { n[0].succ().insert(n[1], EdgeKind::programmatic); });
  CHECK(edges(g) == "ab bc ");
}

TEST_CASE("a temporary set writes through, and a named one is a view") {
  const GraphDef g;
  const auto n = add_nodes(g, "abcd");
  n[1].succ() = {n[2], n[3]};
  n[0].succ() = n[1].succ();
  n[0].succ() = n[0].succ();
  CHECK(edges(g) == "bc bd ac ad ");
  AdjacencySet one = n[0].succ();
  AdjacencySet two = n[3].pred();
  std::swap(one, two);
  two = n[2].succ();
  CHECK(names(one) == "ba");
  CHECK(edges(g) == "bc bd ac ad ");
  CHECK_FALSE(one.insert(n[0]));
  CHECK_FALSE(one.erase(GraphDef{}.join()));
  one -= n[1];
  one |= n[2];
  CHECK(names(n[3].pred() | n[2].pred()) == "acb");
  CHECK(names(n[3].pred() & n[2].pred()) == "a");
  CHECK(names(n[3].pred() - n[2].pred()) == "c");
  CHECK(names(n[3].pred() ^ n[2].pred()) == "cb");
  CHECK((n[1].succ() < n[0].succ()));
  CHECK((n[0].succ() == NodeSet{n[3], n[2]}));
  one.clear();
  CHECK(edges(g) == "bc ac ");
}

TEST_CASE("a loop over a set that is being edited visits each original member that remains") {
  const GraphDef g;
  const auto n = add_nodes(g, "abcdefg");
  const AdjacencySet set = n[0].succ();
  set.insert({n[1], n[2], n[3], n[4], n[5]});
  std::string visited;
  for (const Node& node : set) {
    visited += node.name();
    set.erase(node);
    set.insert(node);
    if (node == n[1]) set.erase({n[2], n[3]});
    set.insert(n[6]);
  }
  CHECK(visited == "bef");
  for (const Node& node : g.nodes()) node.destroy();
  CHECK(g.size() == 0);
}
