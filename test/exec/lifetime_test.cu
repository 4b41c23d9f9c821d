#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

/// Says whether a buffer's memory is still allocated.
std::weak_ptr<const void> watch(const Buffer<unsigned>& buffer) { return slice_of(buffer).memory; }

bool stays(const std::weak_ptr<const void>& watched) {
  std::this_thread::sleep_for(std::chrono::milliseconds{10});
  return !watched.expired();
}

bool goes(const std::weak_ptr<const void>& watched) {
  return eventually([&] { return watched.expired(); });
}

}  // namespace

TEST_CASE("what a node was given lives until its last queued launch has ended, on every route") {
  const auto out = filled(1, 0U);
  const Stream stream{place()};
  const GraphDef g;
  const auto add = g.for_each(1, AddFrom{}, out, filled(1, 5U));
  const auto buffer = watch(add.arg<Buffer<unsigned>>(1));
  auto token = std::make_shared<int>();
  const std::weak_ptr<const void> owner = token;
  add.keep_alive(std::move(token));
  std::optional<GraphExec> exec = g.instantiate(place());
  Gate gate{stream};
  exec->launch(stream);

  SECTION("a patch") {
    add.set_arg(1, filled(1, 0U));
    exec->update(g);
    add.destroy();
    exec->update(g, in_place);
  }
  SECTION("a rebuild, which caches the old topology") {
    add.destroy();
    g.join();
    exec->update(g);
  }
  SECTION("the end of the exec") {
    add.destroy();
    exec.reset();
  }
  if (exec) exec->launch(stream);
  CHECK(stays(buffer));
  CHECK(stays(owner));
  CHECK(gate.holding());
  gate.open();
  CHECK(goes(buffer));
  CHECK(goes(owner));
  stream.sync();
  CHECK(first_of(out) == 5);
}

TEST_CASE("releasing memory does not make launches wait for the device", "[gpu]") {
  const Stream busy{place()};
  const Stream stream{place()};
  const GraphDef g;
  const auto copy = g.copy(Buffer<unsigned>{Host{}, 1}, filled(1, 0U));
  GraphExec exec = g.instantiate(place());
  run(exec);
  const Gate gate{busy};
  for (int i = 0; i < 5; ++i) {
    copy.set_operands(Buffer<unsigned>{Host{}, 1}, Buffer<unsigned>{place(), 1});
    exec.update(g);
    exec.launch(stream);
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
  }
  CHECK(gate.holding());
}

TEST_CASE("a scratch buffer that two graphs share is regrown while one runs") {
  const auto out = filled(2, 0U);
  const Param<Buffer<unsigned>> scratch{filled(1, 0U)};
  const auto old = watch(scratch.get());
  const std::array<GraphDef, 2> graphs;
  for (unsigned i = 0; i < 2; ++i)
    graphs[i].fill(scratch, i + 1) >> graphs[i].for_each(1, AddFrom{}, out.slice(i, 1), scratch);
  GraphExec one = graphs[0].instantiate(place());
  GraphExec two = graphs[1].instantiate(place());
  const Stream stream{place()};
  Gate gate{stream};
  one.launch(stream);

  scratch.set(Buffer<unsigned>{place(), 5000});
  CHECK(one.update(graphs[0]).route == Route::patched);
  CHECK(two.update(graphs[1]).route == Route::patched);
  two.launch(stream);
  CHECK(stays(old));
  gate.open();
  CHECK(goes(old));
  stream.sync();
  CHECK(out.to_vector() == std::vector<unsigned>{1, 2});
  CHECK(scratch.get().to_vector() == std::vector<unsigned>(5000, 2));
}

TEST_CASE("a destructor that runs at release may call CUDA") {
  std::atomic<bool> done{false};
  const Stream stream{place()};
  Gate gate{stream};
  {
    const GraphDef g;
    g.join().keep_alive(
        std::shared_ptr<void>{nullptr, [&done](void*) { done = first_of(filled(1, 3U)) == 3; }});
    g.instantiate(place()).launch(stream);
  }
  gate.open();
  CHECK(eventually([&] { return done.load(); }));
}

TEST_CASE("the buffer of an exec keeps its memory through other topologies, and after the exec has gone") {
  struct Described {
    explicit Described(std::size_t n, unsigned value) : kept{graph.allocate<unsigned>(n)} {
      kept.node() >> graph.fill(kept, value) >> graph.for_each(1, Add{}, kept, more);
    }
    GraphDef graph;
    Param<unsigned> more{0};
    GraphBuffer<unsigned> kept;
  };
  const auto result = [](GraphExec& exec, const Described& described) {
    exec.update(described.graph);
    run(exec);
    return exec.buffer(described.kept);
  };
  const Described small{1, 10};
  const Described large{2, 20};
  std::optional<GraphExec> exec{place()};
  std::optional first = result(*exec, small);
  CHECK(first_of(result(*exec, large)) == 20);
  CHECK(first_of(*first) == 10);

  small.more.set(1);
  const Buffer<unsigned> again = result(*exec, small);
  CHECK(exec->cache_stats().hits > 0);
  CHECK(first_of(*first) == 11);
  first.reset();
  CHECK(first_of(exec->take(small.kept)) == 11);
  exec.reset();

  GraphExec other{place()};
  const Buffer<unsigned> last = result(other, large);
  CHECK(first_of(again) == 11);
  CHECK(first_of(last) == 20);
}

TEST_CASE("a graph buffer is freed when the last Buffer of it goes", "[gpu]") {
  constexpr std::size_t bytes = 64 << 20;
  const auto reserved = [] {
    trim_graph_memory();
    return graph_memory().reserved_bytes;
  };
  const std::size_t before = reserved();
  std::optional<Buffer<unsigned>> held;
  {
    const GraphDef g;
    const auto kept = g.allocate<unsigned>(bytes / sizeof(unsigned));
    kept.node() >> g.fill(kept, 3U);
    GraphExec exec = g.instantiate(place());
    run(exec);
    held = exec.buffer(kept);
  }
  CHECK(reserved() >= bytes);
  CHECK(first_of(*held) == 3);
  held.reset();
  CHECK(eventually([&] { return reserved() <= before; }));
}
