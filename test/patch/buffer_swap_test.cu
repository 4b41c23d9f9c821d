#include <algorithm>
#include <random>

#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("swapped buffers are held until the launches that take them have ended, and no longer") {
  const auto out = filled(6, 0U);
  const GraphDef inner;
  const KernelNode original = inner.for_each(1, AddFrom{}, out.slice(0, 1), filled(1, 1U));
  const GraphDef g;
  const KernelNode nested = g.embed(inner).body().counterpart(original);
  original.destroy();
  std::vector<KernelNode> nodes{nested};
  for (unsigned i = 1; i < 6; ++i) nodes.push_back(g.for_each(1, AddFrom{}, out.slice(i, 1), filled(1, 1U)));
  nodes[5].set_enabled(false);
  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  // Allocating may wait for the device, so it comes before the gate.
  std::vector<Buffer<unsigned>> fresh;
  for (unsigned i = 0; i < 12; ++i) fresh.push_back(filled(1, i < 6 ? 100U : 10U));
  const Stream stream{place()};
  exec.launch(stream);
  stream.sync();
  Gate gate{stream};

  std::vector<std::weak_ptr<const void>> displaced;
  for (int round = 0; round < 2; ++round) {
    exec.launch(stream);
    for (const KernelNode& node : nodes) {
      displaced.push_back(slice_of(node.arg<Buffer<unsigned>>(1)).memory);
      node.set_arg(1, fresh.back());
      fresh.pop_back();
    }
    const UpdateReport report = exec.update(g);
    CHECK(report.route == Route::patched);
    CHECK(report.nodes_changed == 6);
  }
  exec.launch(stream);
  std::this_thread::sleep_for(std::chrono::milliseconds{10});
  const auto gone = [&] { return std::ranges::count_if(displaced, &std::weak_ptr<const void>::expired); };
  CHECK(gone() == 0);
  gate.open();
  CHECK(eventually([&] { return gone() == 12; }));

  // The exec holds the last ones itself.
  const std::weak_ptr<const void> last = slice_of(nodes[1].arg<Buffer<unsigned>>(1)).memory;
  nodes[1].destroy();
  exec.launch(stream);
  stream.sync();
  CHECK(!last.expired());
  CHECK(out.to_vector() == std::vector<unsigned>{212, 212, 212, 212, 212, 0});
}

TEST_CASE("a swap leaves a node as if it had been given that buffer at first") {
  const auto cells = filled(4, 1U);
  const auto other = filled(1, 7U);
  const GraphDef g;
  const KernelNode first = g.for_each(1, AddFrom{}, cells.slice(0, 1), cells.slice(1, 1));
  const KernelNode second = g.for_each(1, AddFrom{}, cells.slice(2, 1), cells.slice(3, 1));
  GraphExec exec = g.instantiate(place());
  second.set_arg(1, cells.slice(1, 1));
  CHECK(g.hazards().empty());
  CHECK(exec.update(g).nodes_changed == 1);
  second.set_arg(1, cells.slice(1, 3));
  CHECK(second.arg<Buffer<unsigned>>(1).size() == 3);
  CHECK(exec.update(g).route == Route::unchanged);
  second.set_arg(0, cells.slice(1, 1));
  CHECK(g.hazards().size() == 1);
  second.set_arg(0, cells.slice(2, 1));
  first.set_arg(1, other);
  CHECK(exec.update(g).nodes_changed == 1);
  run(exec);
  CHECK(cells.to_vector() == std::vector<unsigned>{8, 1, 2, 1});
  check_refused(Errc::bad_argument, {"argument 1"}, [&] { first.set_arg(1, filled(1, 1.0F)); });

  const GraphDef again;
  again.for_each(1, AddFrom{}, cells.slice(0, 1), other);
  again.for_each(1, AddFrom{}, cells.slice(2, 1), cells.slice(1, 3));
  CHECK(exec.update(again).route == Route::unchanged);
}

TEST_CASE("a swap to a buffer that the exec cannot reach is refused, and changes nothing", "[gpu]") {
  const Buffer<unsigned> out{Host{}, {0U}};
  const GraphDef g;
  const KernelNode first = g.for_each(1, Add{}, out, 1);
  const KernelNode second = g.for_each(1, Add{}, out, 10);
  first >> second.named("second");
  GraphExec exec = g.instantiate(Host{});
  first.set_arg(1, 2U);
  second.set_arg(0, filled(1, 0U));
  check_refused(Errc::unsupported, {"second", "cannot reach"}, [&] { exec.update(g); });
  run(exec);
  CHECK(first_of(out) == 11);
}

TEST_CASE("swaps among other edits give what the same sums give on the CPU", "[random]") {
  struct Item {
    KernelNode node;
    unsigned cell;
    std::optional<unsigned> digit;  // None for the Param.
  };
  std::mt19937 random{GENERATE(1U, 2U, 3U)};
  const auto choose = [&](std::size_t n) { return static_cast<unsigned>(random() % n); };
  std::vector<Buffer<unsigned>> cells;
  for (int i = 0; i < 3; ++i) {
    const auto pair = filled(2, 0U);
    cells.insert(cells.end(), {pair.slice(0, 1), pair.slice(1, 1)});
  }
  const Param<unsigned> shared{1};
  const GraphDef g;
  const ChildNode child = g.embed(GraphDef{});
  std::vector<Item> items;
  const auto append = [&](const GraphDef& graph) {
    const KernelNode node = graph.for_each(1, Append{}, cells[0], shared);
    if (!items.empty()) (items.back().node.graph() == graph ? Node{items.back().node} : Node{child}) >> node;
    items.push_back({node, 0, std::nullopt});
  };
  for (int i = 0; i < 14; ++i) append(i < 4 ? child.body() : g);
  std::array execs{g.instantiate(place()), g.instantiate(place(), {.device_patching = true})};
  const Stream stream{place()};

  std::vector<unsigned> expected(cells.size(), 0);
  for (int step = 0; step < 300; ++step) {
    for (unsigned edits = 1 + choose(3); edits > 0; --edits) {
      Item& item = items[choose(items.size())];
      const unsigned way = choose(40);
      if (way < 24) item.node.set_arg(0, cells[item.cell = choose(cells.size())]);
      if (way >= 24 && way < 30) item.node.set_arg(0, writes(cells[item.cell = choose(cells.size())]));
      if (way >= 30 && way < 34) item.node.set_arg(1, item.digit.emplace(choose(10)));
      if (way == 34) item.digit.reset(), item.node.set_arg(1, shared);
      if (way == 35) item.node.set_arg(0, cells[item.cell = choose(cells.size())].data());
      if (way == 36 || way == 37) shared.set(choose(10));
      if (way == 38) item.node.set_enabled(!item.node.enabled());
      if (way == 39 && step > 200) append(g);
    }
    // The other exec falls behind, and then takes several rounds of edits at once.
    execs.at(choose(2)).launch(g, stream);
    for (const Item& item : items) {
      if (item.node.enabled())
        expected[item.cell] = expected[item.cell] * 10 + item.digit.value_or(shared.get());
    }
    if (choose(3) != 0) continue;
    stream.sync();
    for (std::size_t i = 0; i < cells.size(); ++i) REQUIRE(first_of(cells[i]) == expected[i]);
  }
  stream.sync();
}
