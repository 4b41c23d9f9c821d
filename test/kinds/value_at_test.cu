#include "support/kernels.hpp"
#include "support/loop.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct Triple {
  float x, y, z;
};

struct Gather {
  __host__ __device__ void operator()(std::size_t /*i*/, double* out, double real, long long whole, bool flag,
                                      Triple triple) const {
    out[0] = real;
    out[1] = static_cast<double>(whole);
    out[2] = flag ? 1 : 0;
    out[3] = triple.z;
  }
};

/// Marks its element, and overwrites the count.
struct Exhaust {
  __host__ __device__ void operator()(std::size_t i, unsigned* marks, unsigned* count) const {
    marks[i] += 1;
    if (i == 0) *count = 0;
  }
};

__global__ void store_slowly(unsigned* out, unsigned value) {
  dawdle(2'000'000);
  *out = value;
}

__global__ void mix_by_value(unsigned* x, unsigned value) { *x = value * 3 + 1; }

struct WorkQueue {
  unsigned* count;
};

struct DrainQueue {
  __host__ __device__ void operator()(std::size_t i, const WorkQueue* queue, unsigned* visited) const {
    if (i == 0) *queue->count = 0;
    visited[i] = 1;
  }
};

}  // namespace

TEST_CASE("value_at gives what the node before left, in the type of the parameter") {
  const Buffer<int> number{place(), 1};
  const Buffer<Triple> triple{place(), 1};
  const Buffer<double> out{place(), 4};
  const GraphDef g;
  const FillNode write = g.fill(number, -7);
  (write | g.fill(triple, Triple{1, 2, 3})) >>
      g.for_each(1, Gather{}, out, value_at(number), value_at(number), value_at(number), value_at(triple));
  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  run(exec);
  CHECK(out.to_vector() == std::vector<double>{-7, -7, 1, 3});
  write.set_value(0);
  exec.update(g, in_place);
  run(exec);
  CHECK(out.to_vector() == std::vector<double>{0, 0, 0, 3});
}

TEST_CASE("a count from memory may be of any integer type, and none or less does nothing") {
  constexpr int most = 700'000;
  const Buffer<unsigned> marks = filled(most, 0U);
  const Buffer<int> count{place(), 1};
  const GraphDef g;
  const KernelNode node = g.for_each(value_at(count), Add{}, marks, 1U);
  GraphExec exec = g.instantiate(place());
  std::vector<unsigned> expected(most);
  const auto check_run = [&](int n) {
    run(exec);
    for (int i = 0; i < n; ++i) ++expected[static_cast<std::size_t>(i)];
    CHECK((marks.to_vector() == expected));
  };
  for (const int n : {0, -5, 1, 1000, most}) {
    count.assign({n});
    check_run(n);
  }
  for (const unsigned block : {256U, 96U}) {
    node.set_config({.grid = 3, .block = block});
    exec.update(g, in_place);
    for (const int n : {1535, 1536, 3 * 1536 + 769}) {
      count.assign({n});
      check_run(n);
    }
  }
  node.set_count(value_at(filled<unsigned char>(1, 200)));
  exec.update(g, in_place);
  check_run(200);
  node.set_count(value_at(filled<long long>(1, 300'000)));
  exec.update(g, in_place);
  check_run(300'000);
  check_refused(Errc::bad_argument, {"the count", "value_at"}, [&] { return node.count(); });
  node.set_count(9);
  exec.update(g);
  check_run(9);
}

TEST_CASE("a node that overwrites its count still visits every element") {
  constexpr unsigned n = 2'000'000;
  const Buffer<unsigned> marks = filled(n, 0U);
  const Buffer<unsigned> count{place(), 1};
  const Param<Buffer<unsigned>> written{GENERATE(false, true) ? count : Buffer<unsigned>{place(), 1}};
  const GraphDef g;
  const KernelNode node = g.for_each(value_at(count), Exhaust{}, marks, written);
  g.fill(count, n) >> node;
  // So many blocks that most start after the first has ended.
  node.set_config({.grid = n / 64, .block = 64});
  GraphExec exec = g.instantiate(place());
  run(exec);
  written.set(count);
  exec.update(g);
  run(exec);
  CHECK((marks.to_vector() == std::vector(n, 2U)));
}

TEST_CASE("value_at follows a Param, a slice, a graph buffer and set_arg") {
  const Buffer<unsigned> table{place(), {1U, 2U, 3U}};
  const Buffer<unsigned> digits = filled(1, 0U);
  const Param<int> which{0};
  const Param<Buffer<unsigned>> cell{table.slice(2, 1)};
  const GraphDef g;
  const auto scratch = g.allocate<unsigned>(1);
  const KernelNode last = g.for_each(1, Append{}, digits, 9U).named("last");
  scratch.node() >> g.fill(scratch, 4U) >> g.fill(digits, 0U) >>
      g.for_each(1, Append{}, digits, value_at(table.slice(which, 1))) >>
      g.for_each(1, Append{}, digits, value_at(cell)) >> g.for_each(1, Append{}, digits, value_at(scratch)) >>
      last >> g.deallocate(scratch);
  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  CHECK(after(Route::unchanged, exec, g, digits) == 1349);
  which.set(1);
  cell.set(table.slice(0, 1));
  CHECK(after(Route::patched, exec, g, digits) == 2149);
  last.set_arg(1, value_at(table.slice(2, 1)));
  CHECK(after(Route::rebuilt, exec, g, digits) == 2143);
  last.set_enabled(false);
  CHECK(after(Route::patched, exec, g, digits) == 214);
  last.set_enabled(true);
  last.set_arg(1, value_at(table.slice(1, 1)));
  CHECK(after(Route::patched, exec, g, digits) == 2142);
  check_refused(Errc::bad_argument, {"argument 1", "\"last\"", "value_at"},
                [&] { return last.arg<unsigned>(1); });
  last.set_arg(1, 0U);
  CHECK(after(Route::cached, exec, g, digits) == 2140);
  cell.set(table);
  check_refused(Errc::bad_argument, {"one element", "has 3"}, [&] { exec.update(g); });
}

TEST_CASE("value_at is a read, shows in pictures and differences, and is for kernels only") {
  const Buffer<unsigned> cells{place(), 3};
  const GraphDef g;
  const KernelNode node =
      g.for_each(value_at(cells.slice(0, 1)), Add{}, cells.slice(2, 1), value_at(cells.slice(1, 1)));
  const FillNode fill = g.fill(cells.slice(0, 1), 0U);
  CHECK(g.hazards().size() == 1);
  fill.set_dst(cells.slice(1, 1));
  CHECK(g.hazards().size() == 1);
  CHECK(unknown_accesses(g).empty());
  CHECK(to_dot(g).find("a count in memory") != std::string::npos);
  const GraphDef before = g.clone();
  node.set_arg(1, value_at(cells.slice(0, 1)));
  CHECK(g.hazards().empty());
  REQUIRE(diff(before, g).size() == 1);
  CHECK(diff(before, g)[0].field == "argument 1");
  check_refused(Errc::bad_argument, {"one element", "has 3"}, [&] { return value_at(cells); });
  check_refused(Errc::bad_argument, {"the value", "only a kernel"},
                [&] { fill.set_value(value_at(cells.slice(0, 1))); });
}

TEST_CASE("a for_each is the same call however it came by its count in memory") {
  const Buffer<unsigned> out = filled(2, 0U);
  const Buffer<unsigned> count = filled(1, 2U);
  const GraphDef given;
  given.for_each(value_at(count), Add{}, out, 3U);
  const GraphDef set;
  set.for_each(1, Add{}, out, 3U).set_count(value_at(count));
  CHECK(diff(given, set).empty());
  GraphExec exec = given.instantiate(place());
  exec.update(set, in_place);
  run(exec);
  CHECK(out.to_vector() == std::vector{3U, 3U});
}

TEST_CASE("set_condition takes a bool or any integer") {
  const Buffer<unsigned> out{place(), 1};
  const auto arm_for = [&](const auto& word) {
    const GraphDef g;
    const Condition choice = g.condition();
    const Condition truth = g.condition();
    const SwitchNode branch = g.switch_on(choice, 3);
    for (unsigned i = 0; i < 3; ++i) branch.branch(i).fill(out, i);
    const IfNode test = g.if_then(truth);
    test.then_body().for_each(1, Add{}, out, 10U);
    g.fill(out, 5U) >> g.set_condition(choice, word) >> g.set_condition(truth, word) >> branch >> test;
    run(g);
    return first_of(out);
  };
  CHECK(arm_for(filled(1, false)) == 0);
  CHECK(arm_for(filled(1, true)) == 11);
  CHECK(arm_for(filled<short>(1, 2)) == 12);
  CHECK(arm_for(filled(1, -1)) == 15);
  CHECK(arm_for(filled(1, 1ULL << 32U)) == 15);
  CHECK(arm_for(Buffer<unsigned>{place(), {0U, 2U}}.slice(Param<int>{1}, 1)) == 12);
}

TEST_CASE("an unchanged kernel takes value_at in a chain, in a loop and after a capture", "[gpu]") {
  constexpr unsigned chain = 20;
  constexpr unsigned passes = 5;
  constexpr unsigned launches = 30;
  const Buffer<unsigned> x = filled(1, 0U);
  const Buffer<unsigned> count{place(), 1};
  const GraphDef g;
  Flow flow;
  for (unsigned i = 0; i < chain; ++i) flow = flow >> g.launch({}, mix_by_value, x, value_at(x));
  const WhileNode loop = add_loop(g, count, passes);
  loop.body().launch({}, Kernel{mix_by_value}, x, value_at(x));
  const Flow captured =
      g.capture([](cudaStream_t s, unsigned* cell) { mix_by_value<<<1, 1, 0, s>>>(cell, 0); }, x);
  captured.nodes().front().as<KernelNode>().set_arg(1, value_at(x));
  flow >> loop >> captured;
  const Stream stream{place()};
  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  for (unsigned i = 0; i < launches; ++i) exec.launch(stream);
  CHECK(profile(exec, stream, TimeSource::events).nodes.size() > chain);
  unsigned expected = 0;
  for (unsigned i = 0; i < (launches + 1) * (chain + passes + 1); ++i) expected = expected * 3 + 1;
  CHECK(first_of(x) == expected);
}

TEST_CASE("a native graph takes a count from memory, and refuses an argument", "[gpu]") {
  const Buffer<unsigned> cells = filled(2, 1U);
  const GraphDef g;
  const KernelNode node = g.for_each(value_at(cells.slice(1, 1)), Add{}, cells.slice(0, 1), 5U).named("add");
  run(GraphDef::from_native(g.to_native().native_handle()));
  CHECK(first_of(cells) == 6);
  node.set_arg(1, value_at(cells.slice(1, 1)));
  check_refused(Errc::unsupported, {"\"add\"", "uploaded"}, [&] { return g.to_native(); });
}

TEST_CASE("a for_each visits every element though it resets its count through a stored pointer") {
  constexpr unsigned n = 1U << 20U;
  const Buffer<unsigned> count = filled(1, n);
  const Buffer<unsigned> visited = filled(n, 0U);
  const GraphDef g;
  g.for_each(value_at(count), DrainQueue{}, filled(1, WorkQueue{count.data()}), visited);
  GraphExec exec = g.instantiate(place());
  run(exec);
  CHECK((visited.to_vector() == std::vector(n, 1U)));
  // Only a node with a feeder is refused here, so this holds however the device schedules the blocks.
  if (place().is_device()) check_refused(Errc::unsupported, {"uploaded"}, [&] { return g.to_native(); });
}

TEST_CASE("CUPTI times the nodes around feeders and repeat", "[gpu]") {
  SKIP_IF(sanitized(), "the sanitizer is CUPTI's one client");
  const Buffer<unsigned> x = filled(1, 0U);
  const GraphDef g;
  const Node fed = g.launch({.grid = 2}, store, x, value_at(x));
  const RepeatNode loop = g.repeat(Param{5}, {.unroll = 2});
  loop.body().launch({.grid = 3}, store, x, loop.index());
  const Node last = g.launch({.grid = 4}, store, x, value_at(x));
  fed >> loop >> last;
  GraphExec exec = g.instantiate(place());
  const Profile times = profile(exec, Stream{place()});
  CHECK(times.nodes.size() == 3);
  CHECK(times.at(fed).start < times.at(loop).start);
  CHECK(times.at(loop).start < times.at(last).start);
  CHECK(first_of(x) == 4);
}

TEST_CASE("a body ends after a kernel of which only the launch is followed", "[gpu]") {
  const bool fed = GENERATE(false, true);
  INFO((fed ? "with a feeder" : "without a feeder"));
  const Buffer<unsigned> cells{place(), {5U, 0U, 0U, 0U}};
  const GraphDef g;
  const IfNode branch = g.if_then(g.condition(1));
  const KernelNode slow = branch.then_body().launch({}, store_slowly, cells.slice(1, 1), 5U);
  if (fed) slow.set_arg(1, value_at(cells.slice(0, 1)));
  slow.succ().insert(branch.then_body().launch({}, store, cells.slice(2, 1), 1U),
                     EdgeKind::launch_completion);
  branch >> g.for_each(1, AddFrom{}, cells.slice(3, 1), cells.slice(1, 1));
  run(g);
  CHECK(cells.to_vector() == std::vector{5U, 5U, 1U, 5U});
}
