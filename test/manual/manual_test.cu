// The snippets of the manual's task pages, each run and checked.

#include <cuda_runtime.h>

#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

// [snippet: kernel]
__global__ void scale(float* x, float factor, int n) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < static_cast<unsigned>(n)) x[i] *= factor;
}
// [end]

struct Halve {
  __host__ __device__ void operator()(std::size_t /*i*/, float* x, ConditionHandle again) const {
    *x /= 2;
    again.set(*x > 1 ? 1 : 0);
  }
};

struct Span {
  unsigned* data;
  unsigned amount;
};

struct AddSpan {
  __host__ __device__ void operator()(std::size_t i, Span span) const { span.data[i] += span.amount; }
};

struct Tabulate {
  __host__ __device__ void operator()(std::size_t x, std::size_t y, unsigned* table, std::size_t nx) const {
    table[y * nx + x] = static_cast<unsigned>(x * y);
  }
};

void scale_twice(cudaStream_t stream, float* x, float factor) {
  scale<<<1, 32, 0, stream>>>(x, factor, 1);
  scale<<<1, 32, 0, stream>>>(x, factor, 1);
}

}  // namespace

TEST_CASE("the manual launches a kernel", "[gpu]") {
  const auto x = filled(1000, 1.0F);
  const GraphDef g;
  // [snippet: launch]
  KernelNode node = g.launch({.grid = 4, .block = 256}, scale, x, 2.0, x.size());
  node.set_arg(1, 3.0F);
  // [end]
  run(g);
  CHECK(x.to_vector() == std::vector(1000, 3.0F));
}

TEST_CASE("the manual changes a count, a copy and a fill") {
  const auto x = filled(4, 0U);
  const auto y = filled(4, 0U);
  const Stream stream{place()};
  const GraphDef g;
  // [snippet: change]
  FillNode fill = g.fill(x, 1U);
  KernelNode add = g.for_each(4, Add{}, x, 10U);
  CopyNode copy = g.copy(y, x);
  fill >> add >> copy;
  GraphExec exec = g.instantiate(stream.location());

  fill.set_value(2U);
  add.set_count(2);
  copy.set_operands(y.slice(0, 3), x.slice(0, 3));
  UpdateReport report = exec.launch(g, stream);  // Route::patched, three nodes changed.
  // [end]
  CHECK(report.route == Route::patched);
  CHECK(report.nodes_changed == 3);
  CHECK(y.to_vector(stream) == std::vector{12U, 12U, 2U, 0U});
}

TEST_CASE("the manual changes a grid", "[gpu]") {
  const auto x = filled(1000, 1.0F);
  const GraphDef g;
  const KernelNode node = g.launch({.grid = 1, .block = 32}, scale, x, 2.0F, 32);
  GraphExec exec = g.instantiate(place());
  const int n = 1000;
  // [snippet: change-grid]
  node.set_config(grid_for(n, 256));
  node.set_arg(2, n);
  // [end]
  CHECK(exec.update(g).route == Route::patched);
  run(exec);
  CHECK(x.to_vector() == std::vector(1000, 2.0F));
}

TEST_CASE("the manual orders two streams by an event") {
  const Location where = place();
  const auto sum = filled(1, 0U);
  const GraphDef produce;
  const GraphDef consume;
  produce.fill(sum, 5U);
  consume.for_each(1, Add{}, sum, 1U);
  GraphExec producer = produce.instantiate(where);
  GraphExec consumer = consume.instantiate(where);
  // [snippet: events]
  const Stream first{where};
  const Stream second{where};
  const Event start = first.record();
  producer.launch(first);
  second.wait(first.record());  // The host does not wait.
  consumer.launch(second);
  const Milliseconds both = second.record().elapsed_since(start);  // The host waits.
  // [end]
  CHECK(both.count() >= 0);
  CHECK(first_of(sum) == 6);
}

TEST_CASE("the manual edits edges") {
  const GraphDef g;
  const Node load = g.join();
  const Node left = g.join();
  const Node right = g.join();
  const Node store = g.join();
  const Node log = g.join();
  // [snippet: edges]
  load >> (left | right) >> store;  // Four edges.
  store.succ().insert(log);         // One more.
  load.succ() = {left, log};        // Drops load -> right, adds load -> log.
  NodeSet both = load.succ() & store.pred();
  left.bypass();  // Removes it, and adds load -> store.
  // [end]
  CHECK(both.front() == left);
  CHECK((load.succ() == NodeSet{log, store}));
  CHECK((store.pred() == NodeSet{load, right}));
}

TEST_CASE("the manual updates with Params, packs and a fresh description") {
  const Location where = place();
  const auto sum = filled(1, 0U);
  const Stream stream{where};
  const GraphDef g;
  // [snippet: params]
  Param<unsigned> step{0};
  Param<Buffer<unsigned>> scratch{Buffer<unsigned>{where, 16}};
  g.fill(scratch, step) >> g.for_each(1, AddFrom{}, sum, scratch);

  GraphExec exec = g.instantiate(where, {.device_patching = true});
  for (unsigned i = 1; i <= 100; ++i) {
    step.set(i);
    if (i == 50) scratch.set(Buffer<unsigned>{where, 1024});
    exec.update(g, in_place);
    exec.launch(stream);
  }
  // [end]
  CHECK(sum.to_vector(stream)[0] == 5050);

  // [snippet: describe]
  const auto describe = [&](unsigned amount) {
    GraphDef fresh;
    fresh.fill(sum, 0U) >> fresh.for_each(1, Add{}, sum, amount).named("add");
    return fresh;
  };
  exec.update(describe(1));
  UpdateReport report = exec.update(describe(2));  // Route::patched, one node changed.
  // [end]
  CHECK(report.route == Route::patched);
  CHECK(report.nodes_changed == 1);
  run(exec);

  const GraphDef packed;
  // [snippet: pack]
  const auto make_span = [](unsigned* data, unsigned amount) { return Span{data, amount}; };
  packed.for_each(1, AddSpan{}, pack(make_span, sum, step));
  // [end]
  run(packed);
  CHECK(first_of(sum) == 102);
}

TEST_CASE("the manual captures in all three ways", "[gpu]") {
  const auto x = filled(1, 1.0F);
  const GraphDef g;
  // [snippet: capture]
  Flow scaled = g.capture(scale_twice, x, 2.0F);  // void scale_twice(cudaStream_t, float*, float)
  scaled.tails().front().as<KernelNode>().set_arg(1, 3.0F);
  // [end]
  // [snippet: task]
  TaskNode task = g.stream_task(scale_twice, x, 1.0F);
  scaled >> task;
  task.set_arg(1, 10.0F);  // The next update captures it again.
  // [end]
  // [snippet: begin-capture]
  Capture capture = g.begin_capture();
  scale<<<1, 32, 0, capture.stream()>>>(x.data(), 0.5F, 1);
  task >> capture.end();
  // [end]
  run(g);
  CHECK(first_of(x) == 300.0F);
}

TEST_CASE("the manual loops, branches and allocates") {
  const auto x = filled(1, 100.0F);
  const auto mode = filled(1, 1U);
  const auto out = filled(8, 0U);
  const GraphDef g;
  // [snippet: loop]
  Condition again = g.condition(1);
  WhileNode loop = g.while_loop(again);
  loop.body().for_each(1, Halve{}, x, again);  // It calls again.set(*x > 1).
  // [end]
  // [snippet: branch]
  Condition which = g.condition();
  SwitchNode choice = g.switch_on(which, 2);
  g.set_condition(which, mode) >> choice;
  choice.branch(0).fill(out, 10U);
  choice.branch(1).fill(out, 20U);
  // [end]
  // [snippet: allocate]
  GraphBuffer<unsigned> scratch = g.allocate<unsigned>(8);
  Node use = g.for_each(8, AddFrom{}, out, scratch);
  scratch.node() >> g.fill(scratch, 1U) >> use >> g.deallocate(scratch);
  // [end]
  choice >> use;
  run(g);
  CHECK(first_of(x) == 0.78125F);
  CHECK(first_of(out) == 21);

  const Buffer<unsigned> image{place(), 4 * 6};
  const auto tile = filled(4, 0U);
  const GraphDef tiles;
  const auto fill = tiles.fill(image, 7U);
  // [snippet: pitched]
  CopyNode copy = tiles.copy(tile, pitched(image, {.width = 2, .height = 2, .row_pitch = 6}));
  // [end]
  fill >> copy;
  run(tiles);
  CHECK(tile.to_vector() == std::vector(4, 7U));
}

TEST_CASE("the manual waits for a short step") {
  const Location where = place();
  const Stream stream{where};
  const auto sum = filled(1, 9U);
  const Buffer<unsigned> on_host{Host{}, 1};
  const GraphDef g;
  // [snippet: short-step]
  g.fill(sum, 0U) >> g.for_each(1, Add{}, sum, 5U) >> g.copy(on_host, sum);
  GraphExec exec = g.instantiate(where);
  exec.launch(stream);
  exec.wait();  // `on_host` now holds the sum.
  // [end]
  CHECK(*on_host.data() == 5);
}

TEST_CASE("the manual lets sizes follow a Param", "[gpu]") {
  const auto x = filled(1000, 1.0F);
  const auto y = filled(1000, 0.0F);
  const GraphDef g;
  const Stream stream{place()};
  // [snippet: sizes]
  Param<int> n{1000};
  g.launch(grid_for(n, 256), scale, x, 1.0F / n, n) >> g.copy(y.slice(0, n / 2), x.slice(n / 2, n / 2));

  GraphExec exec = g.instantiate();
  n.set(4);
  exec.launch(g, stream);  // A patch: the grid, both arguments and both slices follow.
  // [end]
  CHECK(y.slice(0, 3).to_vector(stream) == std::vector{0.25F, 0.25F, 0.0F});
}

TEST_CASE("the manual reads values on the device") {
  const auto totals = filled(3, 0U);
  const auto live = filled(1, 0U);
  const auto amount = filled(1, 7U);
  const GraphDef g;
  // [snippet: value-at]
  Node count = g.for_each(1, Add{}, live, 2U);
  count >> g.for_each(value_at(live), Add{}, totals, value_at(amount));
  // [end]
  run(g);
  CHECK(totals.to_vector() == std::vector{7U, 7U, 0U});
}

TEST_CASE("the manual repeats") {
  const auto a = filled(1, 1U);
  const auto b = filled(1, 1U);
  const Param<int> n{5};
  const GraphDef g;
  // [snippet: repeat]
  RepeatNode loop = g.repeat(n, {.unroll = 50});
  auto [from, to] = loop.alternate(a, b);
  loop.body().for_each(a.size(), AddFrom{}, to, from);
  // [end]
  run(g);
  CHECK(first_of(a) == 8);
  CHECK(first_of(b) == 13);
}

TEST_CASE("the manual has two extents, and rebinds") {
  const auto table = filled(6, 9U);
  const auto next_tensor = filled(6, 9U);
  const GraphDef g;
  const int nx = 3;
  const int ny = 2;
  // [snippet: extents]
  g.for_each({nx, ny}, Tabulate{}, table, nx);  // Calls f(x, y, table, nx).
  // [end]
  unsigned* pointer = table.data();
  const std::size_t size = table.size();
  const Stream stream{place()};
  GraphExec exec{place()};
  // [snippet: rebind]
  Param input{Buffer<unsigned>::borrow(pointer, size)};
  g.rebind(input.get(), input, {.pointer_pairs = PointerPairs::arrays});  // Once.

  input.set(next_tensor);  // At each step.
  exec.launch(g, stream);
  // [end]
  CHECK(next_tensor.to_vector(stream) == std::vector{0U, 0U, 0U, 0U, 1U, 2U});
  CHECK(table.to_vector() == std::vector(6, 9U));
}
