#include <unordered_set>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

template <class Handle>
Handle holding(const Node& node) {
  Handle handle;
  static_cast<Node&>(handle) = node;
  return handle;
}

}  // namespace

TEST_CASE("a typed handle that was given another kind of node through its base refuses it") {
  const GraphDef g;
  const auto word = filled(1, 0U);
  const Node node = GENERATE(false, true) ? Node{g.join()} : Node{g.embed(GraphDef{})};
  node.named("other");
  const auto refused = [](const auto& use) {
    check_refused(Errc::bad_argument, {"\"other\" is of kind"}, use);
  };
  refused([&] { holding<KernelNode>(node).set_arg(0, 1); });
  refused([&] { holding<KernelNode>(node).set_count(1); });
  refused([&] { holding<KernelNode>(node).set_config({}); });
  refused([&] { return holding<KernelNode>(node).arg<Buffer<int>>(0); });
  refused([&] { return holding<KernelNode>(node).arg_bytes(0); });
  refused([&] { return holding<TaskNode>(node).arg_count(); });
  refused([&] { holding<TaskNode>(node).invalidate(); });
  refused([&] { holding<CopyNode>(node).set_operands(word, word); });
  refused([&] { return holding<FillNode>(node).dst(); });
  refused([&] { holding<WriteValueNode>(node).set_value(1U); });
  refused([&] { holding<WaitValueNode>(node).set_until(WaitUntil::equal); });
  refused([&] { holding<PrefetchNode>(node).set_range(word); });
  refused([&] { holding<HostNode>(node).set_callable([] {}); });
  refused([&] { holding<RecordNode>(node).set_event(Event{}); });
  refused([&] { holding<AllocNode>(node).set_size_bytes(4); });
  refused([&] { return holding<FreeNode>(node).allocation(); });
  refused([&] { return holding<IfNode>(node).condition(); });
  refused([&] { return holding<WhileNode>(node).body(); });
  CHECK(holding<KernelNode>(node).name() == "other");
}

TEST_CASE("a graph serves as a key, however it is reached") {
  const GraphDef g;
  const ChildNode child = g.embed(GraphDef{});
  const std::unordered_set<GraphDef> graphs{g, child.graph(), child.body(), child.body(), g.clone()};
  CHECK(graphs.size() == 3);
  CHECK(graphs.contains(child.body()));
}

TEST_CASE("an exec knows a disabled node that took the place of a removed one") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  g.join();
  const auto add = [&] { return g.fill(out, 1U); };
  const auto add_kernel = [&] { return g.for_each(1, [](std::size_t, int) {}, 1); };
  const bool kernel = GENERATE(false, true) && place().is_host();
  const Node old = kernel ? Node{add_kernel()} : Node{add()};
  GraphExec exec = g.instantiate(place());
  old.destroy();
  exec.update(g);
  const Node again = kernel ? Node{add_kernel()} : Node{add()};
  again.set_enabled(false);
  CHECK(exec.update(g, in_place).nodes_changed == 1);
  CHECK(exec.changed_nodes() == NodeSet{again});
  kernel ? again.as<KernelNode>().set_arg(0, 2) : again.as<FillNode>().set_value(2U);
  exec.update(g);
  CHECK(exec.changed_nodes() == NodeSet{again});
  run(exec);
  CHECK(first_of(out) == 0);
}
