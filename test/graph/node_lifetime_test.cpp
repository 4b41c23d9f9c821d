#include <unordered_set>

#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

static_assert(!std::is_copy_constructible_v<GraphExec>);

TEST_CASE("a node is the same however it is reached, and never the same as a later one") {
  const GraphDef g;
  const auto first = g.join().named("twin");
  const auto second = g.host([] {}).named("twin");
  first >> second;
  const std::unordered_set<Node> known{first, second};
  for (const Node& node :
       {g.nodes().front(), g.edges().front().from, second.pred().front(), *g.find("twin")}) {
    CHECK(node.as<EmptyNode>() == first);
    CHECK(known.contains(node));
  }
  CHECK(g.find_all("twin").size() == 2);
  CHECK_FALSE(g.find("nobody"));
  check_refused(Errc::bad_argument, {"\"twin\"", "kernel"}, [&] { (void)first.as<KernelNode>(); });

  const std::size_t hash = std::hash<EmptyNode>{}(first);
  first.destroy();
  const Node later = g.join();
  first.destroy();
  CHECK(later.valid());
  CHECK_FALSE(first.valid());
  CHECK(first.hash() == hash);
  later >> second;
  CHECK(first.succ().empty());
  later.destroy();
  CHECK(first != later);
  check_refused(Errc::destroyed_node, {}, [&] { first.set_enabled(false); });
}

TEST_CASE("a handle keeps its graph alive, and the last one frees everything") {
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watch = token;
  Node handle;
  {
    const GraphDef g;
    const auto scratch = g.allocate<unsigned>(1);
    const Condition again = g.condition();
    g.while_loop(again).body().for_each(1, CountTo{}, scratch, 1, again).keep_alive(std::move(token));
    handle = g.deallocate(scratch);
  }
  CHECK(handle.graph().size() == 3);
  CHECK_FALSE(watch.expired());
  handle = {};
  CHECK(watch.expired());
}

TEST_CASE("destroying a node destroys its bodies") {
  const GraphDef g;
  const Condition condition = g.condition();
  const IfNode branch = g.if_else(condition);
  const GraphDef body = branch.else_body().embed(GraphDef{}).body();
  const Node inner = body.join();
  branch.destroy();
  CHECK_FALSE(body.valid());
  CHECK_FALSE(inner.valid());
  check_refused(Errc::destroyed_node, {"body"}, [&] { body.join(); });
  check_refused(Errc::destroyed_node, {"body"}, [&] { (void)body.instantiate(Host{}); });
  CHECK(g.while_loop(condition).valid());
}
