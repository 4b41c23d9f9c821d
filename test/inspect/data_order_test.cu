#include <cmath>

#include "inspect/random_program.hpp"
#ifdef CUDAG_TEST_SOLVERS
#include "inspect/cholesky.hpp"
#endif

using namespace cudag;
using namespace cudag::test;

namespace {

struct Add {
  __host__ __device__ void operator()(std::size_t i, const int* a, const int* b, int* sum) const {
    sum[i] = a[i] + b[i];
  }
};

struct View {
  const int* data;
  double scale;
};

__global__ void takes_view(View /*view*/) {}
__global__ void takes_pointer(int* /*data*/) {}

std::vector<std::string> messages(const GraphDef& g) {
  std::vector<std::string> all;
  for (const Hazard& hazard : g.hazards()) all.push_back(hazard.message);
  return all;
}

using Strings = std::vector<std::string>;

}  // namespace

TEST_CASE("a hazard names both nodes and the bytes, once") {
  const auto x = filled(16, 0);
  const GraphDef g;
  const auto fill = g.fill(x.slice(0, 8), 1).named("clear");
  const auto add = g.for_each(4, Add{}, x.slice(6, 4), x.slice(6, 4), x.slice(12, 4)).named("add");
  REQUIRE(messages(g) ==
          Strings{"\"clear\" writes and \"add\" reads 8 bytes, [24, 32), of a buffer of 64 bytes on " +
                  to_string(place()) + ", and nothing orders them"});
  CHECK(g.hazards()[0].first == fill);
  CHECK(g.hazards()[0].second == add);
  add >> g.empty() >> fill;
  CHECK(g.hazards().empty());
}

TEST_CASE("order_by_data leaves readers side by side") {
  const Location where = place();
  // [snippet: order-by-data]
  Buffer<int> x{where, 256}, y{where, 256}, z{where, 256};
  GraphDef g;
  auto ones = g.fill(x, 1);
  auto left = g.for_each(256, Add{}, x, x, y);  // Add takes (const int*, const int*, int*)
  auto right = g.copy(z, x);
  auto sum = g.for_each(256, Add{}, y, z, x);
  g.order_by_data();  // ones >> (left | right) >> sum
  // [end]
  CHECK(ones.succ() == NodeSet{left, right});
  CHECK(sum.pred() == NodeSet{left, right});
  g.order_by_data();
  CHECK(g.edges().size() == 4);
  run(g);
  CHECK(x.to_vector() == std::vector(256, 3));
}

TEST_CASE("reads, writes and uses say what a signature cannot") {
  const auto x = filled(4, 0);
  const GraphDef g;
  g.launch({}, takes_pointer, reads(x));
  g.host([] {}).uses(reads(x));
  CHECK(g.hazards().empty());
  g.empty().uses(x.slice(3, 1));
  CHECK(g.hazards().size() == 2);
}

TEST_CASE("a Param's buffer counts as it is now") {
  const auto x = filled(4, 0);
  const Param buffer{filled(2, 0)};
  const GraphDef g;
  g.fill(x.slice(3, 1), 1);
  g.fill(buffer, 2);
  CHECK(g.hazards().empty());
  buffer.set(x);
  CHECK(g.hazards().size() == 1);
}

TEST_CASE("spans conflict by address, and pitched operands by row") {
  const Buffer<int> image{Host{}, 64};
  const GraphDef g;
  g.fill(pitched(image, {.width = 4, .height = 8, .row_pitch = 8}), 1);
  const auto right = g.fill(pitched(image.slice(4, 60), {.width = 4, .height = 8, .row_pitch = 8}), 2);
  CHECK(g.hazards().empty());
  std::vector<int> out(2);
  g.copy(out, std::span{image.data() + 60, 2});
  REQUIRE(g.hazards().size() == 1);
  CHECK(g.hazards()[0].first == right);
}

TEST_CASE("the arms of a branch conflict with their neighbours, and not with each other") {
  const auto x = filled(4, 0);
  const auto flag = filled(1, 1U);
  const GraphDef g;
  const Condition condition = g.condition();
  const auto decide = g.set_condition(condition, flag).named("decide");
  const auto branch = g.if_else(condition).named("branch");
  branch.then_body().fill(x, 1).named("one");
  branch.else_body().fill(x, 2);
  CHECK(messages(g) ==
        Strings{"\"decide\" sets and \"branch\" tests the same condition, and nothing orders them"});

  decide >> branch;
  const auto after = g.for_each(4, Add{}, x, x, x);
  REQUIRE(g.hazards().size() == 1);
  CHECK(g.hazards()[0].first == branch);
  CHECK(g.hazards()[0].message.find(" in \"branch\" writes") != std::string::npos);

  branch.then_body().fill(x, 3);
  CHECK(g.hazards().size() == 2);
  g.order_by_data();
  CHECK(g.hazards().empty());
  CHECK(after.pred() == NodeSet{branch});
  run(g);
  CHECK(first_of(x) == 6);
}

TEST_CASE("the uses of a graph buffer go between its allocation and its free") {
  const auto out = filled(8, 0);
  const GraphDef g;
  const auto child = g.embed(GraphDef{});
  const auto scratch = g.allocate<int>(8).named("scratch");
  const auto release = g.deallocate(scratch).named("release");
  CHECK(
      messages(g) ==
      Strings{
          "\"scratch\" allocates and \"release\" frees the buffer of \"scratch\", and nothing orders them"});
  child.body().fill(scratch, 7);
  const auto copy = g.copy(out, scratch);
  g.order_by_data();
  CHECK(topological_order(g) == std::vector<Node>{scratch.node(), child, copy, release});
  CHECK(g.edges().size() == 3);
  run(g);
  CHECK(out.to_vector() == std::vector(8, 7));
}

TEST_CASE("a disabled node is no hazard, and is still ordered for when it is enabled") {
  const auto x = filled(4, 0);
  const GraphDef g;
  const auto first = g.fill(x, 1);
  const auto second = g.fill(x, 2);
  second.set_enabled(false);
  CHECK(g.hazards().empty());
  g.order_by_data();
  CHECK(first.succ() == NodeSet{second});
}

TEST_CASE("waiting for a word that another branch writes is no hazard") {
  const auto word = filled(1, 0U);
  const GraphDef g;
  g.write_value(word, 1U);
  g.wait_value(word, 1U);
  CHECK(g.hazards().empty());
}

TEST_CASE("a launch-completion edge orders only what came before its first node") {
  const auto x = filled(4, 0);
  const GraphDef g;
  const auto clear = g.fill(x, 0);
  const auto first = g.launch({}, takes_pointer, x);
  const auto second = g.launch({}, takes_pointer, x);
  clear >> first;
  first.succ().insert(second, EdgeKind::launch_completion);
  REQUIRE(g.hazards().size() == 1);
  CHECK(g.hazards()[0].first == first);
  g.order_by_data();
  CHECK(first.succ().kind_of(second) == EdgeKind::full);
  first.succ().insert(second, EdgeKind::programmatic);
  CHECK(g.hazards().empty());
}

TEST_CASE("order_by_data changes nothing if an edge contradicts creation order") {
  const auto x = filled(4, 0);
  const GraphDef g;
  g.fill(x, 1);
  const GraphDef body = g.embed(GraphDef{}).body();
  const auto early = body.fill(x, 2).named("early");
  body.fill(x, 3).named("late") >> early;
  check_refused(Errc::cycle, {"\"early\"", "\"late\"", "creation order"}, [&] { g.order_by_data(); });
  CHECK(g.edges().empty());
  CHECK(body.edges().size() == 1);
}

TEST_CASE("nodes that may touch untracked memory are listed") {
  const auto x = filled(4, 0);
  const auto view_of = [](const int* data) { return View{data, 1.0}; };
  const GraphDef g;
  g.launch({}, takes_pointer, x);
  g.launch({}, takes_pointer, nullptr);
  g.launch({}, takes_pointer, x.data()).uses(x);
  g.launch({}, takes_view, View{nullptr, 2.5});
  g.launch({}, takes_view, pack(view_of, x));
  g.stream_task([](cudaStream_t, int*) {}, x);
  CHECK(unknown_accesses(g).empty());

  const NodeSet unknown{
      g.launch({}, takes_pointer, x.data()),       g.launch({}, takes_pointer, Param{x.data()}),
      g.launch({}, takes_view, view_of(x.data())), g.launch({}, takes_view, pack(view_of, x.data())),
      g.stream_task([](cudaStream_t) {}),          g.embed(GraphDef{}).body().host([] {})};
  CHECK(unknown_accesses(g) == unknown);
}

TEST_CASE("an exec that refuses hazards keeps what it ran") {
  const auto x = filled(4, 0);
  const Param other{filled(4, 0)};
  const GraphDef g;
  g.fill(x, 1).named("one");
  g.fill(other, 2).named("two");
  const Location where = place();
  // [snippet: refuse-hazards]
  GraphExec exec = g.instantiate(where, {.refuse_hazards = true});
  // [end]
  CHECK(exec.update(g).route == Route::unchanged);
  other.set(x);
  check_refused(Errc::bad_argument, {"hazard", "\"one\"", "\"two\""}, [&] { exec.update(g); });
  check_refused(Errc::bad_argument, {"hazard"},
                [&] { return g.instantiate(where, {.refuse_hazards = true}); });
  run(exec);
  CHECK(first_of(x) == 1);
  g.order_by_data();
  exec.update(g);
  run(exec);
  CHECK(first_of(x) == 2);
}

TEST_CASE("hazards agree with brute force on random programs") {
  for (unsigned seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    const std::size_t size = seed % 5 == 0 ? 160 : 2 + seed % 40;
    RandomProgram program{seed, size};
    if (seed % 3 == 0) {
      // Nearly right, which is the usual case.
      program.graph.order_by_data();
      std::size_t count = 0;
      for (const Edge& edge : program.graph.edges()) {
        if (++count % 11 == 0) edge.from.succ().erase(edge.to);
      }
    } else {
      program.add_edges(seed % 2 == 0 ? program.nodes : program.shuffled(), size * (seed % 7),
                        1 + size / (1 + seed % 4));
    }
    RandomProgram::Pairs found;
    const std::vector<Hazard> hazards = program.graph.hazards();
    for (const Hazard& hazard : hazards)
      found.emplace(program.index_of(hazard.first), program.index_of(hazard.second));
    REQUIRE(found.size() == hazards.size());
    REQUIRE(found == program.hazards_by_brute_force());
  }
}

TEST_CASE("random programs ordered by data act as in creation order, with no needless edge") {
  for (unsigned seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    const std::size_t size = seed % 5 == 0 ? 160 : 2 + seed % 40;
    RandomProgram program{seed, size};
    program.add_edges(program.nodes, size * (seed % 3) / 2, size / 2);
    std::size_t given = program.graph.edges().size();
    program.graph.order_by_data();
    REQUIRE(program.hazards_by_brute_force().empty());

    const auto reach = program.closure();
    std::vector<Edge> needless;
    for (const Edge& edge : program.graph.edges()) {
      if (given > 0 && given-- > 0) continue;
      const std::size_t from = program.index_of(edge.from);
      bool needed = program.conflict(from, program.index_of(edge.to));
      for (const Node& other : edge.to.pred()) needed = needed && reach[from][program.index_of(other)] == 0;
      if (!needed) needless.push_back(edge);
    }
    CHECK(needless == std::vector<Edge>{});

    run(program.graph);
    for (std::size_t i = 0; i < program.buffers.size(); ++i)
      REQUIRE(program.buffers[i].to_vector() == program.expected[i]);
  }
}

TEST_CASE("captured work is ordered by the buffers that it was given", "[gpu]") {
  const auto x = filled(4, 5);
  const auto y = filled(4, 0);
  const GraphDef g;
  const Flow clear =
      g.capture([](cudaStream_t stream, int* data) { cudaMemsetAsync(data, 0, 16, stream); }, x);
  const Flow kernel =
      g.capture([](cudaStream_t stream, int* data) { takes_pointer<<<1, 1, 0, stream>>>(data); }, x);
  const Node copy = g.copy(y, x);
  CHECK(g.hazards().size() == 3);
  CHECK(unknown_accesses(g).empty());
  g.order_by_data();
  CHECK(topological_order(g) == std::vector<Node>{clear.nodes()[0], kernel.nodes()[0], copy});
  CHECK(g.edges().size() == 2);
}

#ifdef CUDAG_TEST_SOLVERS
TEST_CASE("a tiled Cholesky factorization with no hand-written edge matches cuSOLVER", "[gpu]") {
  constexpr int n = TiledCholesky::order;
  std::vector<double> plain(std::size_t{n} * n);
  std::vector<double> tiled(plain.size());
  for (int column = 0; column < n; ++column) {
    for (int row = 0; row < n; ++row) {
      plain[column * n + row] = tiled[TiledCholesky::place_of(row, column)] =
          std::cos(row * column) + (row == column ? n : 0);
    }
  }
  const TiledCholesky cholesky;
  const Buffer<double> reference{place(), plain};
  const Buffer<double> scratch{place(), cholesky.scratch_size(n)};
  const auto info = filled(TiledCholesky::tiles, -1);
  const Stream stream{place()};
  cholesky.factor(stream.native_handle(), n, reference.data(), scratch.data(), info.data());
  stream.sync();

  const Buffer<double> matrix{place(), tiled};
  const GraphDef g = cholesky.describe(matrix, info);
  REQUIRE(g.edges().empty());
  g.order_by_data();
  CHECK(g.hazards().empty());
  CHECK(unknown_accesses(g).empty());
  CHECK(g.nodes().front().succ().size() == TiledCholesky::tiles - 1);
  run(g);

  CHECK(info.to_vector() == std::vector(TiledCholesky::tiles, 0));
  plain = reference.to_vector();
  tiled = matrix.to_vector();
  std::size_t wrong = 0;
  for (int column = 0; column < n; ++column) {
    for (int row = column; row < n; ++row) {
      wrong +=
          std::abs(plain[column * n + row] - tiled[TiledCholesky::place_of(row, column)]) < 1e-11 ? 0 : 1;
    }
  }
  CHECK(wrong == 0);
}
#endif
