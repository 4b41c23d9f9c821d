#include <cmath>

#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct Bracket {
  double low;
  double middle;
  double high;
};

struct Split {
  __host__ __device__ void operator()(std::size_t /*i*/, Bracket* b, ConditionHandle too_high) const {
    b->middle = (b->low + b->high) / 2;
    too_high.set(b->middle * b->middle > 2 ? 1 : 0);
  }
};

struct Narrow {
  __host__ __device__ void operator()(std::size_t /*i*/, Bracket* b, bool from_above) const {
    (from_above ? b->high : b->low) = b->middle;
  }
};

struct Diffuse {
  __host__ __device__ void operator()(std::size_t i, const int* heat, int* next, std::size_t n) const {
    next[i] = i == 0 || i == n - 1 ? heat[i] : (heat[i - 1] + 2 * heat[i] + heat[i + 1]) / 4;
  }
};

struct Spin {
  __host__ __device__ void operator()(std::size_t /*i*/) const {
#ifdef __CUDA_ARCH__
    dawdle(3'000'000);  // At least a millisecond at any clock up to 3 GHz.
#else
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
#endif
  }
};

/// Adds a loop of `passes` passes, which counts them in `count`, and gives its node and its body.
WhileNode add_loop(const GraphDef& g, const Buffer<unsigned>& count, unsigned passes) {
  const Condition again = g.condition(1);
  const WhileNode loop = g.while_loop(again);
  g.fill(count, 0U) >> loop;
  loop.body().for_each(1, CountTo{}, count, passes, again);
  return loop;
}

}  // namespace

TEST_CASE("branches take the arm that their condition names") {
  const auto word = filled(1, 0U);
  const auto out = filled(3, 0U);
  const GraphDef g;
  const auto steered = [&](const auto& node) {
    g.set_condition(node.condition(), word) >> node;
    return node;
  };
  steered(g.if_then(g.condition())).then_body().fill(out.slice(0, 1), 1U);
  steered(g.if_else(g.condition())).else_body().fill(out.slice(1, 1), 2U);
  const SwitchNode choice = steered(g.switch_on(g.condition(), 3));
  choice.branch(0).fill(out.slice(2, 1), 10U);
  choice.branch(2).fill(out.slice(2, 1), 12U);
  g.set_condition(g.condition(), word);  // It controls nothing.

  GraphExec exec = g.instantiate(place());
  const auto result = [&](unsigned value) {
    word.assign({value});
    out.assign({0U, 0U, 0U});
    run(exec);
    return out.to_vector();
  };
  CHECK(result(0) == std::vector<unsigned>{0, 2, 10});
  CHECK(result(1) == std::vector<unsigned>{1, 0, 0});
  CHECK(result(2) == std::vector<unsigned>{1, 0, 12});
  CHECK(result(3) == std::vector<unsigned>{1, 0, 0});

  choice.set_enabled(false);
  CHECK(exec.update(g).route == Route::rebuilt);
  CHECK(result(2) == std::vector<unsigned>{1, 0, 0});
}

TEST_CASE("a condition takes its default at every start, so an inner loop restarts") {
  const auto counts = filled(3, 0U);
  const auto total = filled(1, 0U);
  const GraphDef g;
  const GraphDef middle = add_loop(add_loop(g, counts.slice(0, 1), 2).body(), counts.slice(1, 1), 3).body();
  const auto add = add_loop(middle, counts.slice(2, 1), 4).body().for_each(1, Add{}, total, 1);
  GraphExec exec = g.instantiate(place());
  GraphExec twin = g.clone().instantiate(place());
  run(exec);
  run(exec);
  run(twin);
  CHECK(first_of(total) == 72);

  add.set_arg(1, 100);
  const UpdateReport report = exec.update(g);
  CHECK(report.route == Route::patched);
  CHECK(report.driver_calls == 1);
  run(exec);
  CHECK(first_of(total) == 2472);
}

TEST_CASE("a conditional can be given another condition") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const Condition yes = g.condition(1);
  const IfNode branch = g.if_then(g.condition(0)).named("branch");
  branch.then_body().for_each(1, Add{}, out, 1);
  GraphExec exec = g.instantiate(place());
  run(exec);
  branch.set_condition(yes);
  CHECK(exec.update(g).reason.find("\"branch\"") != std::string::npos);
  run(exec);
  CHECK(first_of(out) == 1);
  check_refused(Errc::bad_argument, {"\"branch\""}, [&] { g.while_loop(yes); });
  check_refused(Errc::foreign_node, {"another graph"}, [&] { GraphDef{}.while_loop(g.condition()); });
  check_refused(Errc::bad_argument, {"if_else"}, [&] { (void)branch.else_body(); });
  check_refused(Errc::bad_argument, {"one element"}, [&] { g.set_condition(yes, filled(2, 0U)); });
}

TEST_CASE("a loop beside an independent branch is not tied to it") {
  const auto count = filled(1, 0U);
  const auto other = filled(1, 0U);
  const GraphDef g;
  const WhileNode loop = add_loop(g, count, 5);
  const auto beside = g.for_each(1, Add{}, other, 1);
  GraphExec exec = g.instantiate(place());
  run(exec);
  CHECK(first_of(count) == 5);
  CHECK(g.edges().size() == 1);
  for (cudaGraphNode_t native : exec.native_handles(beside)) {
    std::size_t neighbours = 1;
    cudaGraphNodeGetDependencies(native, nullptr, nullptr, &neighbours);
    CHECK(neighbours == 0);
    cudaGraphNodeGetDependentNodes(native, nullptr, nullptr, &neighbours);
    CHECK(neighbours == 0);
  }
}

TEST_CASE("what CUDA forbids in a body is refused everywhere, at any depth") {
  const auto word = filled(1, 0U);
  const GraphDef g;
  const GraphDef body = g.while_loop(g.condition()).named("loop").body().embed(GraphDef{}).body();
  for (const Node& node : std::vector<Node>{body.host([] {}), body.record(Event{}), body.wait(Event{}),
                                            body.write_value(word, 1U)}) {
    node.named("log");
    check_refused(Errc::unsupported, {"\"log\"", to_string(node.kind()), "\"loop\""},
                  [&] { (void)g.instantiate(place()); });
    node.destroy();
  }
}

TEST_CASE("bodies nest to the stated depth, and no further") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  GraphDef body = g;
  for (std::size_t depth = 0; depth < max_depth; ++depth) body = body.if_then(body.condition(1)).then_body();
  body.for_each(1, Add{}, out, 1);
  run(g);
  CHECK(first_of(out) == 1);
  check_refused(Errc::unsupported, {"64"}, [&] { body.if_then(body.condition()); });
  check_refused(Errc::unsupported, {"64"}, [&] { GraphDef{}.embed(g); });
}

TEST_CASE("bisection with an if-else inside a while reaches the square root of 2") {
  const auto bracket = filled(1, Bracket{1, 0, 2});
  const GraphDef g;
  const GraphDef body = add_loop(g, filled(1, 0U), 60).body();
  const Condition too_high = body.condition();
  const IfNode branch = body.if_else(too_high);
  body.for_each(1, Split{}, bracket, too_high) >> branch;
  branch.then_body().for_each(1, Narrow{}, bracket, true);
  branch.else_body().for_each(1, Narrow{}, bracket, false);
  run(g);
  CHECK(std::fabs(first_of(bracket).middle - std::sqrt(2.0)) < 1e-15);
}

TEST_CASE("heat diffusion with an allocation, a child, events, a loop, a copy and a host node is right") {
  constexpr std::size_t n = 300;
  constexpr unsigned steps = 200;
  std::vector<int> expected(n, 0);
  expected[n / 2] = 1 << 28;
  const Buffer<int> heat{place(), expected};
  for (unsigned step = 0; step < steps; ++step) {
    const std::vector<int> before = expected;
    for (std::size_t i = 0; i < n; ++i) Diffuse{}(i, before.data(), expected.data(), n);
  }

  const Event start;
  const Event end;
  std::vector<int> result(n);
  int peak = 0;
  const GraphDef g;
  const auto next = g.allocate<int>(n);
  const GraphDef step;
  step.for_each(n, Diffuse{}, heat, next, n) >> step.copy(heat, next);
  const WhileNode loop = add_loop(g, filled(1, 0U), steps);
  loop.body().embed(step);
  g.record(start) >> next.node() >> loop >> g.deallocate(next) >> g.copy(result, heat) >>
      g.host([&] { peak = result[n / 2]; }) >> g.record(end);
  run(g);
  CHECK(result == expected);
  CHECK(peak == expected[n / 2]);
  CHECK(end.elapsed_since(start).count() > 0);
}

TEST_CASE("record nodes give a fresh time at each launch") {
  const Event start;
  const Event end;
  const GraphDef g;
  const auto last = g.record(end);
  g.record(start) >> g.for_each(1, Spin{}) >> last;
  const Stream stream{place()};
  GraphExec exec = g.instantiate(place());
  for (int launch = 0; launch < 3; ++launch) {
    const Event before = stream.record();
    exec.launch(stream);
    CHECK(end.elapsed_since(start).count() >= 1);
    CHECK(start.elapsed_since(before).count() >= 0);
  }

  const Event other;
  last.set_event(other);
  CHECK(last.event() == other);
  CHECK(exec.update(g).route == Route::patched);
  exec.launch(stream);
  CHECK(other.elapsed_since(start).count() >= 1);
  CHECK(end.elapsed_since(start).count() <= 0);
  check_refused(Errc::bad_argument, {"recorded"}, [&] { (void)Event{}.elapsed_since(start); });
  check_refused(Errc::bad_argument, {"timing"},
                [&] { (void)stream.record({.timing = false}).elapsed_since(start); });
}

TEST_CASE("a wait node holds its successors until the event has passed") {
  const auto out = filled(1, 0U);
  const Stream first{place()};
  const Stream second{place()};
  const GraphDef g;
  const auto wait = g.wait(Event{});
  wait >> g.for_each(1, Append{}, out, 2);
  GraphExec exec = g.instantiate(place());
  const GraphDef earlier;
  earlier.for_each(1, Append{}, out, 1);
  GraphExec before = earlier.instantiate(place());

  Gate gate{first};
  before.launch(first);
  wait.set_event(first.record());
  CHECK(exec.update(g).route == Route::patched);
  exec.launch(second);
  const Event done = second.record();
  CHECK_FALSE(done.ready());
  gate.open();
  done.sync();
  CHECK(first_of(out) == 12);
}

TEST_CASE("memory operations write a value and wait for one") {
  const Buffer<std::uint64_t> flag{Host{}, {std::uint64_t{0}}};
  const auto out = filled(2, 0U);
  const Stream stream{place()};
  const GraphDef g;
  const auto wait = g.wait_value(flag, 5);
  const auto write = g.write_value(out.slice(0, 1), 7);
  wait >> write;
  GraphExec exec = g.instantiate(place());
  const auto release_with = [&](std::uint64_t value) {
    exec.launch(stream);
    const Event done = stream.record();
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
    CHECK_FALSE(done.ready());
    std::atomic_ref{*flag.data()}.store(value);
    done.sync();
  };
  release_with(6);
  wait.set_until(WaitUntil::equal);
  write.set_value(8);
  write.set_word(out.slice(1, 1));
  CHECK(exec.update(g).route == Route::patched);
  release_with(5);
  wait.set_until(WaitUntil::any_bit);
  wait.set_value(std::uint64_t{1} << 40);
  exec.update(g);
  release_with(std::uint64_t{3} << 39);
  CHECK(out.to_vector() == std::vector<unsigned>{7, 8});
  wait.set_word(Buffer<std::uint64_t>{place(), {std::uint64_t{1} << 40}});
  write.set_value(9);
  *flag.data() = 0;
  exec.update(g, in_place);
  run(exec);
  CHECK(out.to_vector() == std::vector<unsigned>{7, 9});
  CHECK(wait.until() == WaitUntil::any_bit);
  CHECK(wait.word().bytes + write.word().bytes == 12);
  check_refused(Errc::bad_argument, {"one word"}, [&] { g.write_value(out, 1); });
}

TEST_CASE("a graph buffer must be used between its allocation and its free") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const auto scratch = g.allocate<unsigned>(1).named("scratch");
  const auto left = g.fill(scratch, 1U).named("left");
  const auto right = g.fill(scratch, 1U).named("right");
  const auto free = g.deallocate(scratch).named("free");
  const auto instantiate = [&] { (void)g.instantiate(place()); };
  scratch.node() >> left >> free;
  check_refused(Errc::bad_argument, {"\"right\"", "\"scratch\""}, instantiate);
  scratch.node() >> right;
  check_refused(Errc::bad_argument, {"\"right\"", "\"free\""}, instantiate);

  right.set_dst(out);
  GraphExec exec = g.instantiate(place());
  right.set_dst(scratch);
  check_refused(Errc::bad_argument, {"\"right\"", "\"free\""}, [&] { exec.update(g); });
  right.set_dst(GraphDef{}.allocate<unsigned>(1));
  check_refused(Errc::foreign_node, {"\"right\""}, [&] { exec.update(g); });
  right.destroy();

  const auto again = g.deallocate(scratch).named("again");
  check_refused(Errc::bad_argument, {"\"again\"", "\"free\""}, instantiate);
  again.destroy();
  check_refused(Errc::unsupported, {"\"free\""}, [&] { free.set_enabled(false); });
  CHECK(free.allocation() == scratch.node());
  scratch.node().set_size_bytes(2);
  check_refused(Errc::bad_argument, {"\"left\"", "4 bytes"}, [&] { exec.update(g); });
  scratch.node().destroy();
  check_refused(Errc::destroyed_node, {"\"left\""}, instantiate);
}

TEST_CASE("an allocation can be resized, and a free given another buffer") {
  const GraphDef g;
  const auto first = g.allocate<unsigned>(1).named("first");
  const auto second = g.allocate<unsigned>(1).named("second");
  const auto fill = g.fill(second, 4U);
  const auto free = g.deallocate(second);
  first.node() >> second.node() >> fill >> free;
  GraphExec exec = g.instantiate(place());
  run(exec);
  check_refused(Errc::bad_argument, {"\"second\"", "frees"}, [&] { (void)exec.buffer(second); });

  free.set_buffer(first);
  CHECK(exec.update(g).route == Route::rebuilt);
  second.node().set_size_bytes(3 * sizeof(unsigned));
  const auto larger = second.node().buffer<unsigned>();
  fill.set_dst(larger);
  CHECK(exec.update(g).reason.find("\"second\": its size changed") != std::string::npos);
  run(exec);
  CHECK(exec.buffer(larger).to_vector() == std::vector<unsigned>(3, 4));
}

TEST_CASE("an allocation that is not freed can be borrowed or taken") {
  const GraphDef g;
  const auto kept = g.allocate<unsigned>(4).named("kept");
  const auto fill = g.fill(kept, 1U);
  const auto nothing = g.allocate<unsigned>(0);
  kept.node() >> fill;
  GraphExec exec = g.instantiate(place());
  check_refused(Errc::bad_argument, {"\"kept\"", "launch"}, [&] { (void)exec.buffer(kept); });
  run(exec);
  run(exec);
  CHECK(exec.buffer(kept.slice(1, 2)).to_vector() == std::vector<unsigned>{1, 1});
  CHECK(exec.buffer(nothing).empty());
  const Buffer<unsigned> taken = exec.take(kept);
  check_refused(Errc::bad_argument, {"\"kept\""}, [&] { (void)exec.buffer(kept); });

  fill.set_value(2U);
  CHECK(exec.update(g).route == Route::patched);
  run(exec);
  CHECK(first_of(exec.buffer(kept)) == 2);
  const GraphDef copy = g.clone();
  copy.counterpart(fill) >> copy.for_each(4, Add{}, copy.counterpart(kept), 1);
  CHECK(exec.update(copy).route == Route::rebuilt);
  run(exec);
  CHECK(first_of(exec.buffer(copy.counterpart(kept))) == 3);
  check_refused(Errc::foreign_node, {}, [&] { (void)exec.buffer(kept); });
  CHECK(exec.update(g).route == Route::cached);
  run(exec);
  CHECK(first_of(exec.buffer(kept)) == 2);
  exec = GraphExec{place()};
  CHECK(taken.to_vector() == std::vector<unsigned>(4, 1));
}

TEST_CASE("graph memory goes back to the device when its execs have gone", "[gpu]") {
  constexpr std::size_t bytes = 256 << 20;
  trim_graph_memory();
  const std::size_t before = graph_memory().reserved_bytes;
  const Stream stream{place()};
  {
    const GraphDef g;
    const auto kept = g.allocate<std::byte>(bytes);
    kept.node() >> g.fill(kept, std::byte{1});
    GraphExec exec{place()};
    for (int shape = 0; shape < 4; ++shape) {
      g.empty();
      exec.update(g);
      exec.launch(stream);
      exec.launch(stream);
    }
    CHECK(graph_memory().used_bytes >= bytes);
  }
  stream.sync();
  CHECK(eventually([&] {
    trim_graph_memory();
    return graph_memory().reserved_bytes <= before;
  }));
}
