#include <algorithm>
#include <random>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("find gives the nodes of a name in creation order, while nodes come, go and are renamed") {
  std::mt19937 random{5};
  const auto any_name = [&] { return random() % 20 == 0 ? std::string{} : std::to_string(random() % 150); };
  const GraphDef g;
  std::vector<std::pair<Node, std::string>> nodes;
  int wrong = 0;
  for (int step = 0; step < 6000; ++step) {
    const std::string name = any_name();
    const auto some = nodes.begin() + static_cast<std::ptrdiff_t>(random() % (nodes.size() + 1));
    if (nodes.size() < 100 || some == nodes.end()) {
      nodes.emplace_back(name.empty() ? g.join() : g.join().named(name), name);
    } else if (random() % 2 == 0) {
      some->first.destroy();
      nodes.erase(some);
    } else {
      some->first.named(some->second = name);
    }
    if (step % 3000 > 1000) continue;  // A long run of edits that nobody looks at.
    const std::string wanted = any_name();
    std::vector<Node> expected;
    for (const auto& [node, its_name] : nodes) {
      if (its_name == wanted) expected.push_back(node);
    }
    wrong += g.find_all(wanted) == expected ? 0 : 1;
    wrong += g.find(wanted) == (expected.empty() ? std::nullopt : std::optional{expected[0]}) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

TEST_CASE("counterpart finds the first copy among many bodies, while they come and go") {
  constexpr std::size_t count = 100;
  const GraphDef g;
  const GraphDef loop = g.while_loop(g.condition(0)).body();
  std::vector<Node> originals;
  std::vector<ChildNode> children;
  const auto only_node = [](const ChildNode& child) { return child.body().nodes().front(); };
  for (std::size_t i = 0; i < count; ++i) {
    const GraphDef part;
    originals.push_back(part.join());
    children.push_back((i % 2 == 0 ? g : loop).embed(part));
    for (std::size_t j = i; j < count && j + 20 > i; --j)
      REQUIRE(g.counterpart(originals[j]) == only_node(children[j]));
  }
  // The loop was added first, so a copy inside it comes first.
  const ChildNode inner = loop.embed(originals[0].graph());
  const ChildNode later = g.embed(originals[2].graph());
  CHECK(g.counterpart(originals[0]) == only_node(inner));
  CHECK(g.counterpart(originals[2]) == only_node(children[2]));
  inner.destroy();
  children[2].destroy();
  CHECK(g.counterpart(originals[0]) == only_node(children[0]));
  CHECK(g.counterpart(originals[2]) == only_node(later));

  const GraphDef other;
  const Node stranger = other.join();
  children[5].set_body(other);
  CHECK(g.counterpart(stranger) == only_node(children[5]));
  check_refused(Errc::foreign_node, {"no counterpart"}, [&] { (void)g.counterpart(originals[5]); });
}

TEST_CASE("several threads search one graph at once", "[threads]") {
  const GraphDef g;
  std::vector<Node> nodes;
  for (int i = 0; i < 200; ++i) nodes.push_back(g.join().named(std::to_string(i)));
  std::atomic<int> wrong{0};
  const auto search = [&] {
    for (std::size_t i = 0; i < nodes.size(); ++i) wrong += g.find(std::to_string(i)) == nodes[i] ? 0 : 1;
  };
  std::thread other{search};
  search();
  other.join();
  CHECK(wrong == 0);
}
