#include "support/loop.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

/// Depends on the pass, and on which buffer is which.
struct Advance {
  __host__ __device__ void operator()(std::size_t i, const unsigned* from, unsigned* to,
                                      unsigned pass) const {
    to[i] = from[i] * 3 + to[i] + pass;
  }
};

__global__ void add_word(unsigned* sum, const unsigned* term) { *sum += *term; }

std::vector<unsigned> advanced_by_hand(int passes) {
  std::vector<unsigned> cells{1, 2};
  for (int pass = 0; pass < passes; ++pass) {
    const auto from = static_cast<std::size_t>(pass % 2);
    cells[1 - from] += cells[from] * 3 + static_cast<unsigned>(pass);
  }
  return cells;
}

void add_advance(const RepeatNode& loop, const Buffer<unsigned>& cells) {
  const auto [from, to] = loop.alternate(cells.slice(0, 1), cells.slice(1, 1));
  loop.body().for_each(1, Advance{}, from, to, loop.index()).named("advance");
}

std::vector<unsigned> advanced_by(GraphExec& exec, const Buffer<unsigned>& cells) {
  cells.assign({1U, 2U});
  run(exec);
  return cells.to_vector();
}

__global__ void advance_kernel(const unsigned* from, unsigned* to, unsigned pass) {
  Advance{}(0, from, to, pass);
}

void queue_advance(cudaStream_t stream, const unsigned* from, unsigned* to) {
  advance_kernel<<<1, 1, 0, stream>>>(from + 1, to + 1, 0);
}

}  // namespace

TEST_CASE("repeat makes its passes for any count and unroll, however the count is given") {
  const Buffer<unsigned> cells{place(), 2};
  for (const std::size_t unroll : {1U, 2U, 3U, 4U, 7U}) {
    const Param<int> n{0};
    const Buffer<short> in_memory{place(), 1};
    const std::array<GraphDef, 3> graphs;
    const RepeatNode fixed = graphs[0].repeat(0, {.unroll = unroll});
    add_advance(fixed, cells);
    add_advance(graphs[1].repeat(n, {.unroll = unroll}), cells);
    add_advance(graphs[2].repeat(value_at(in_memory), {.unroll = unroll}), cells);
    std::array execs{graphs[0].instantiate(place()), graphs[1].instantiate(place()),
                     graphs[2].instantiate(place())};
    for (const int passes : {0, 1, 2, 3, 5, 8, 15, 16, 19}) {
      INFO(passes << " passes, unroll " << unroll);
      fixed.set_count(passes);
      n.set(passes);
      in_memory.assign({static_cast<short>(passes)});
      execs[0].update(graphs[0]);
      execs[1].update(graphs[1], in_place);
      for (GraphExec& exec : execs) CHECK(advanced_by(exec, cells) == advanced_by_hand(passes));
    }
    in_memory.assign({short{-3}});
    CHECK(advanced_by(execs[2], cells) == advanced_by_hand(0));
  }
}

TEST_CASE("an edit in the body of repeat reaches every pass by a patch") {
  const Buffer<unsigned> sum = filled(1, 0U);
  const GraphDef g;
  const RepeatNode loop = g.repeat(11, {.unroll = 4});
  const KernelNode add = loop.body().for_each(1, Add{}, sum, 1U);
  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  add.set_arg(1, 100U);
  CHECK(exec.update(g).route == Route::patched);
  CHECK(exec.changed_nodes() == NodeSet{loop});
  run(exec);
  CHECK(first_of(sum) == 1100);
  add.set_enabled(false);
  exec.update(g, in_place);
  run(exec);
  CHECK(first_of(sum) == 1100);
  add.set_enabled(true);
  loop.set_options({.unroll = 2});
  CHECK(exec.update(g).route == Route::rebuilt);
  run(exec);
  CHECK(first_of(sum) == 2200);
  CHECK(exec.update(g.clone()).route == Route::unchanged);
}

TEST_CASE("repeat nests, and a clone has its own passes") {
  const Buffer<unsigned> digits = filled(1, 0U);
  const GraphDef g;
  const RepeatNode outer = g.repeat(4, {.unroll = 3});
  const RepeatNode inner = outer.body().repeat(outer.index(), {.unroll = 2});
  inner.body().for_each(1, Append{}, digits, outer.index());
  const GraphDef twice;
  twice.embed(g) >> twice.fill(digits, 7U) >> twice.embed(g);
  run(twice);
  CHECK(first_of(digits) == 7122333);
}

TEST_CASE("what the body of repeat allocates keeps its contents, and its loops start afresh") {
  const Buffer<unsigned> out = filled(1, 0U);
  const Buffer<unsigned> count{place(), 1};
  const GraphDef g;
  const RepeatNode loop = g.repeat(5, {.unroll = 2});
  const GraphDef body = loop.body();
  const auto kept = body.allocate<unsigned>(1);
  const Condition later = body.condition();
  const IfNode branch = body.if_else(later);
  branch.else_body().fill(kept, 0U);
  const WhileNode inner = add_loop(body, count, 3);
  inner.body().for_each(1, Add{}, kept, 1U);
  kept.node() >> body.copy(count, out) >> body.set_condition(later, count) >> branch >> inner.pred().front();
  inner >> body.copy(out, kept);
  loop >> g.deallocate(kept);
  run(g);
  CHECK(first_of(out) == 15);
}

TEST_CASE("a branch in repeat may be steered from outside it, unless the body alternates") {
  const Buffer<unsigned> sums = filled(2, 0U);
  const GraphDef g;
  const Condition yes = g.condition(1);
  const RepeatNode loop = g.repeat(5, {.unroll = 2});
  const GraphDef arm = loop.body().if_then(yes).named("arm").then_body();
  const Node add = arm.for_each(1, Add{}, sums, 2U);
  run(g);
  CHECK(first_of(sums) == 10);
  add >> arm.fill(loop.alternate(sums.slice(0, 1), sums.slice(1, 1)).first, 0U);
  check_refused(Errc::unsupported, {"alternates", "\"arm\""}, [&] { run(g); });
}

TEST_CASE("repeat refuses by name what it cannot run") {
  const Buffer<unsigned> cells{place(), 2};
  const GraphDef g;
  check_refused(Errc::bad_argument, {"unroll is 0"}, [&] { g.repeat(1, {.unroll = 0}); });
  check_refused(Errc::bad_argument, {"-1"}, [&] { g.repeat(-1); });
  CHECK(g.is_empty());
  const RepeatNode loop = g.repeat(1).named("loop");
  const Node log = loop.body().host([] {}).named("log");
  check_refused(Errc::unsupported, {"\"log\"", "\"loop\""}, [&] { run(g); });
  log.destroy();
  const KernelNode outside = g.for_each(1, Add{}, cells, loop.index()).named("outside");
  check_refused(Errc::foreign_node, {"\"outside\"", "not inside"}, [&] { run(g); });
  outside.set_arg(1, 0U);
  GraphExec exec = g.instantiate(place());
  outside.set_arg(0, loop.alternate(cells, cells).first);
  check_refused(Errc::foreign_node, {"\"outside\"", "not inside"}, [&] { exec.update(g); });
}

TEST_CASE("hazards in the body of repeat are those of even and of odd passes") {
  const Buffer<unsigned> a{place(), 1};
  const Buffer<unsigned> b{place(), 1};
  const Buffer<unsigned> c{place(), 1};
  const GraphDef g;
  const RepeatNode loop = g.repeat(4);
  const auto [from, to] = loop.alternate(a, b);
  const CopyNode look = loop.body().copy(c, from);
  const Node clear = loop.body().fill(to, 0U);
  CHECK(g.hazards().empty());
  look.set_src(a);
  REQUIRE(g.hazards().size() == 1);
  look >> clear;
  g.for_each(1, AddFrom{}, Buffer<unsigned>{place(), 1}, a);
  CHECK(g.hazards().size() == 1);
  g.order_by_data();
  CHECK(g.hazards().empty());
}

TEST_CASE("pictures, differences and profiles know repeat") {
  const Buffer<unsigned> cells = filled(3, 0U);
  const GraphDef g;
  const RepeatNode loop = g.repeat(6, {.unroll = 2}).named("loop");
  add_advance(loop, cells);
  CHECK(to_dot(g).find("repeat 6") != std::string::npos);
  const GraphDef copy = g.clone();
  CHECK(diff(g, copy).empty());
  const RepeatNode twin = copy.counterpart(loop);
  twin.set_count(value_at(cells.slice(2, 1)));
  twin.body().find("advance")->as<KernelNode>().set_arg(
      0, twin.alternate(cells.slice(0, 1), cells.slice(2, 1)).first);
  const std::vector<Difference> differences = diff(g, copy);
  REQUIRE(differences.size() == 2);
  CHECK(differences[0].field == "count");
  CHECK(differences[1].field == "argument 0");
  check_refused(Errc::bad_argument, {"the count", "value_at"}, [&] { return twin.count(); });
  CHECK(loop.count() == 6);

  GraphExec exec = g.instantiate(place());
  cells.assign({1U, 2U, 0U});
  const Profile times = profile(exec, Stream{place()}, TimeSource::events);
  REQUIRE(times.nodes.size() == 1);
  CHECK(times.nodes[0].node == loop);
  CHECK(cells.slice(0, 2).to_vector() == advanced_by_hand(6));
}

TEST_CASE("captured code and tasks alternate too", "[gpu]") {
  const Buffer<unsigned> a{place(), {0U, 1U}};
  const Buffer<unsigned> b{place(), {0U, 0U}};
  const GraphDef g;
  const RepeatNode loop = g.repeat(Param<int>{3}, {.unroll = 2});
  const auto [from, to] = loop.alternate(a, b);
  if (GENERATE(false, true)) {
    loop.body().stream_task(queue_advance, from, to);
  } else {
    loop.body().capture({.checked = GENERATE(false, true)}, queue_advance, from, to);
  }
  run(g);
  CHECK(a.to_vector()[1] == 10);
  CHECK(b.to_vector()[1] == 33);
}

TEST_CASE("a task that alternates between graph buffers is captured for each parity", "[gpu]") {
  const Buffer<unsigned> out = filled(1, 0U);
  const GraphDef g;
  const auto x = g.allocate<unsigned>(1);
  const auto y = g.allocate<unsigned>(1);
  g.fill(x, 1U);
  g.fill(y, 100U);
  const RepeatNode loop = g.repeat(4);
  const auto [from, to] = loop.alternate(x, y);
  const auto add = [](cudaStream_t s, unsigned* sum, const unsigned* term) {
    add_word<<<1, 1, 0, s>>>(sum, term);
  };
  loop.body().stream_task({.remember = GENERATE(false, true)}, add, to, from);
  g.copy(out, x);
  g.order_by_data();
  GraphExec exec{place()};
  for (int round = 0; round < 2; ++round) {
    g.join();
    exec.update(g);
    run(exec);
    CHECK(first_of(out) == 305);
  }
}

TEST_CASE("nested loops that would unroll past the limit are refused") {
  const GraphDef g;
  GraphDef body = g;
  for (int depth = 0; depth < 3; ++depth) body = body.repeat(1000, {.unroll = 1000}).body();
  body.fill(filled(1, 0U), 1U);
  check_refused(Errc::unsupported, {"unroll less"}, [&] { run(g); });
}
