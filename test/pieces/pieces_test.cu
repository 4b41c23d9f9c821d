// Changes of topology in a graph that runs in pieces.

#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct Fold {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* out, unsigned digit) const {
    *out = *out * 31 + digit;
  }
};

/// A chain of nodes that each fold a digit of their own into one number.
struct LongChain {
  static constexpr std::size_t piece = 16;

  explicit LongChain(std::size_t length = 4 * piece,
                     const ExecOptions& options = {.reshaping = Reshaping::expected, .piece_size = piece})
      : exec{place(), options} {
    while (nodes.size() < length) insert(nodes.size());
    exec.update(graph);
  }

  /// Puts a new node before the one at `at`.
  KernelNode insert(std::size_t at) {
    const auto offset = static_cast<std::ptrdiff_t>(at);
    const KernelNode node = graph.for_each(1, Fold{}, out, ++made);
    if (at > 0 && at < nodes.size()) nodes[at - 1].succ().erase(nodes[at]);
    if (at > 0) nodes[at - 1] >> node;
    if (at < nodes.size()) node >> nodes[at];
    nodes.insert(nodes.begin() + offset, node);
    digits.insert(digits.begin() + offset, made);
    return node;
  }

  void remove(std::size_t at) {
    nodes[at].bypass();
    nodes.erase(nodes.begin() + static_cast<std::ptrdiff_t>(at));
    digits.erase(digits.begin() + static_cast<std::ptrdiff_t>(at));
  }

  /// Exchanges the node at `at` with the next.
  void exchange(std::size_t at) {
    for (std::size_t i = at - 1; i <= at + 1; ++i) nodes[i].succ().erase(nodes[i + 1]);
    std::swap(nodes[at], nodes[at + 1]);
    std::swap(digits[at], digits[at + 1]);
    nodes[at - 1] >> nodes[at] >> nodes[at + 1] >> nodes[at + 2];
  }

  [[nodiscard]] unsigned expected() const {
    unsigned number = 0;
    for (const unsigned digit : digits) number = number * 31 + digit;
    return number;
  }

  unsigned result() {
    out.assign({0U});
    run(exec);
    return first_of(out);
  }

  void check(Route route, const UpdateReport& found) {
    report = found;
    INFO(report.reason);
    CHECK(to_string(report.route) == to_string(route));
    CHECK(report.reason.empty() == (route == Route::patched || route == Route::unchanged));
    CHECK(result() == expected());
  }
  void check(Route route) { check(route, exec.update(graph)); }

  Buffer<unsigned> out = filled(1, 0U);
  Buffer<unsigned> side = filled(1, 0U);
  GraphDef graph;
  std::vector<KernelNode> nodes;
  std::vector<unsigned> digits;
  unsigned made = 0;
  GraphExec exec;
  UpdateReport report;
};

}  // namespace

TEST_CASE("after the first change of topology, a kernel is inserted in place") {
  LongChain chain{1000, {}};
  chain.insert(500);
  check_refused(Errc::not_updatable, {"is new"}, [&] { chain.exec.update(chain.graph, in_place); });
  chain.check(Route::rebuilt);
  CHECK(chain.report.nodes_changed == 1001);
  for (const std::size_t at : {0U, 17U, 384U, 385U, 700U, 1006U}) {
    const KernelNode node = chain.insert(at);
    chain.check(Route::patched, chain.exec.update(chain.graph, in_place));
    CHECK(chain.report.nodes_changed == 1);
    CHECK(chain.report.driver_calls < 100);
    CHECK(chain.exec.changed_nodes() == NodeSet{node});
  }
  chain.check(Route::unchanged);
}

TEST_CASE("a graph stays whole if it is small, or if the options say so") {
  LongChain small{10, {}};
  LongChain whole{200, {.reshaping = Reshaping::whole}};
  for (LongChain* chain : {&small, &whole, &small, &whole}) {
    chain->insert(5);
    chain->check(Route::rebuilt);
  }
  check_refused(Errc::bad_argument, {"piece_size"}, [] { return GraphExec{place(), {.piece_size = 0}}; });
}

TEST_CASE("a piece that has no spare node left is instantiated alone, and split as it grows") {
  LongChain chain;
  std::size_t partial = 0;
  for (int i = 0; i < 100; ++i) {
    chain.insert(20);
    const UpdateReport report = chain.exec.update(chain.graph);
    chain.check(report.route == Route::partial ? Route::partial : Route::patched, report);
    partial += report.route == Route::partial ? 1 : 0;
    CHECK(report.nodes_changed == 1);
    CHECK(report.driver_calls < 6 * LongChain::piece);
  }
  CHECK(partial > 0);
  CHECK(partial < 25);
}

TEST_CASE("a new branch instantiates one piece, which in_place refuses") {
  LongChain chain;
  const Node branch = chain.graph.fill(chain.side, 7U).named("branch");
  chain.nodes[20] >> branch;
  chain.nodes[50].set_arg(1, 5U);
  check_refused(Errc::not_updatable, {"\"branch\" is new"},
                [&] { chain.exec.update(chain.graph, in_place); });
  CHECK(chain.result() == chain.expected());
  CHECK(first_of(chain.side) == 0);

  chain.digits[50] = 5;
  chain.check(Route::partial);
  CHECK(chain.report.reason == "\"branch\" is new");
  CHECK(chain.report.nodes_changed == 2);
  CHECK(chain.exec.changed_nodes() == NodeSet{branch, chain.nodes[50]});
  CHECK(first_of(chain.side) == 7);
}

TEST_CASE("an edge may be rewired anywhere, also across a cut, and back from the cache") {
  LongChain chain;
  for (std::size_t at = 1; at + 2 < chain.nodes.size(); ++at) {
    chain.exchange(at);
    // At a cut, pieces from the earlier turns may fit.
    const UpdateReport report = chain.exec.update(chain.graph);
    chain.check(report.route == Route::cached && at % LongChain::piece == 0 ? Route::cached : Route::partial,
                report);
    CHECK(report.nodes_changed == 0);
    chain.exchange(at);
    chain.check(Route::cached, chain.exec.update(chain.graph, in_place));
  }
}

TEST_CASE("what was a patch of a whole graph is one in pieces") {
  LongChain chain;
  chain.nodes[2] >> chain.nodes[5] >> chain.nodes[60];
  chain.check(Route::patched, chain.exec.update(chain.graph, in_place));
  CHECK(chain.report.driver_calls == 0);
  chain.remove(4);
  chain.remove(15);
  chain.check(Route::patched, chain.exec.update(chain.graph, in_place));
  CHECK(chain.report.nodes_changed == 2);
  chain.insert(30);
  chain.check(Route::patched);

  const GraphDef copy = chain.graph.clone();
  copy.counterpart(chain.nodes[40]).set_arg(1, chain.digits[40] = 9);
  chain.check(Route::patched, chain.exec.update(copy, in_place));
  CHECK(chain.report.nodes_changed == 1);
  CHECK(chain.exec.changed_nodes() == NodeSet{copy.counterpart(chain.nodes[40])});

  GraphDef other;
  other.fill(chain.side, 1U);
  CHECK(chain.exec.update(other).route == Route::rebuilt);
  chain.check(Route::cached, chain.exec.update(copy, in_place));
}

TEST_CASE("a graph in pieces can lose all its nodes, and get new ones") {
  LongChain chain;
  while (!chain.nodes.empty()) {
    chain.remove(chain.nodes.size() / 2);
    CHECK(chain.exec.update(chain.graph).nodes_changed >= 1);
    REQUIRE(chain.result() == chain.expected());
  }
  chain.insert(0);
  chain.insert(0);
  chain.exec.update(chain.graph);
  CHECK(chain.result() == chain.expected());
}

TEST_CASE("an update that fails in one piece leaves all as they were") {
  LongChain chain;
  const unsigned before = chain.expected();
  const Param<std::size_t> length{1};
  const Node late = chain.graph.fill(chain.side.slice(0, length), 3U).named("late");
  chain.nodes[60] >> late;
  chain.check(Route::partial);

  chain.insert(3);
  chain.exchange(30);
  length.set(2);
  check_refused(Errc::bad_argument, {"late"}, [&] { chain.exec.update(chain.graph); });
  CHECK(chain.result() == before);
  length.set(1);
  chain.check(Route::partial);
}

TEST_CASE("no cut parts the users of a graph buffer or a condition") {
  LongChain chain;
  const auto scratch = chain.graph.allocate<unsigned>(1);
  const Node write = chain.graph.fill(scratch, 5U);
  const Node read = chain.graph.copy(chain.side, scratch);
  chain.nodes[2] >> scratch.node() >> write >> chain.nodes[3];
  chain.nodes[40] >> read >> chain.graph.deallocate(scratch) >> chain.nodes[41];
  chain.check(Route::rebuilt);
  CHECK(first_of(chain.side) == 5);
  chain.exchange(20);
  chain.check(Route::partial);

  const Buffer<unsigned> passes = filled(1, 0U);
  const Condition again = chain.graph.condition(0);
  const auto loop = chain.graph.while_loop(again);
  loop.body().for_each(1, CountTo{}, passes, 4U, again);
  chain.nodes[30] >> chain.graph.for_each(1, CountTo{}, passes, 4U, again) >> chain.nodes[31];
  chain.nodes[62] >> loop;
  chain.check(Route::rebuilt);
  CHECK(first_of(passes) == 4);
}

TEST_CASE("a node may come to take the condition of another piece") {
  LongChain chain{4 * LongChain::piece, {.piece_size = LongChain::piece}};
  const Buffer<unsigned> one = filled(1, 1U);
  const KernelNode setter = chain.graph.set_condition(chain.graph.condition(), one);
  const Condition taken = chain.graph.condition();
  const IfNode branch = chain.graph.if_then(taken);
  branch.then_body().fill(chain.side, 7U);
  chain.nodes[1] >> setter >> chain.nodes[2];
  chain.nodes[60] >> branch;
  chain.check(Route::rebuilt);
  CHECK(first_of(chain.side) == 0);

  SECTION("in a graph that is described again") {
    const GraphDef copy = chain.graph.clone();
    copy.counterpart(setter).set_arg(0, copy.counterpart(taken));
    chain.check(Route::rebuilt, chain.exec.update(copy));
  }
  SECTION("which in_place refuses") {
    setter.set_arg(0, taken);
    check_refused(Errc::not_updatable, {"another condition"},
                  [&] { chain.exec.update(chain.graph, in_place); });
    CHECK(chain.result() == chain.expected());
    CHECK(first_of(chain.side) == 0);
    chain.check(Route::rebuilt);
  }
  CHECK(first_of(chain.side) == 7);
}

TEST_CASE(
    "topologies that differ in many pieces come back in place, with their conditions and graph buffers") {
  LongChain chain;
  const Buffer<unsigned> passes = filled(1, 0U);
  const Condition again = chain.graph.condition(1);
  const auto loop = chain.graph.while_loop(again);
  loop.body().for_each(1, CountTo{}, passes, 4U, again);
  chain.nodes[8] >> loop >> chain.nodes[9];
  const auto scratch = chain.graph.allocate<unsigned>(1);
  chain.nodes[40] >> scratch.node() >> chain.graph.fill(scratch, 5U) >>
      chain.graph.copy(chain.side, scratch) >> chain.graph.deallocate(scratch) >> chain.nodes[41];
  chain.exec.update(chain.graph);

  constexpr std::size_t shapes = 5;
  const auto exchange_in_three_pieces = [&](std::size_t shape) {
    for (const std::size_t at : {1U, 18U, 33U}) chain.exchange(at + shape);
  };
  for (std::size_t turn = 0; turn < 2 * shapes; ++turn) {
    exchange_in_three_pieces(turn % shapes);
    passes.assign({0U});
    chain.side.assign({0U});
    turn < shapes ? chain.check(Route::partial)
                  : chain.check(Route::cached, chain.exec.update(chain.graph, in_place));
    CHECK(first_of(passes) == 4);
    CHECK(first_of(chain.side) == 5);
    exchange_in_three_pieces(turn % shapes);
  }
}

TEST_CASE("in_place does not instantiate to go back to a topology whose piece has been split") {
  LongChain chain{4 * LongChain::piece, {.piece_size = LongChain::piece}};
  chain.nodes[3] >> chain.graph.fill(chain.side, 1U);
  chain.check(Route::rebuilt);
  chain.nodes[20].succ().clear();
  Node last = chain.nodes[20];
  std::vector<Node> detour(3 * LongChain::piece);
  for (Node& node : detour) std::exchange(last, node = chain.graph.join()) >> node;
  last >> chain.nodes[21];
  chain.check(Route::partial);

  for (const Node& node : detour) node.bypass();
  check_refused(Errc::not_updatable, {"was removed"}, [&] { chain.exec.update(chain.graph, in_place); });
  chain.check(Route::partial);
}

TEST_CASE("in_place refuses a new topology of a body, also where the top level goes back to an earlier one") {
  LongChain chain{4 * LongChain::piece, {.piece_size = LongChain::piece}};
  const GraphDef part;
  part.fill(chain.side, 1U);
  part.join();
  const GraphDef body = chain.graph.embed(part).body();
  chain.check(Route::rebuilt);
  const Node passing = chain.graph.join();
  chain.check(Route::partial);
  passing.destroy();
  SECTION("a node") { body.join(); }
  SECTION("an edge") { body.nodes().front() >> *std::next(body.nodes().begin()); }
  check_refused(Errc::not_updatable, {}, [&] { chain.exec.update(chain.graph, in_place); });
  CHECK(chain.result() == chain.expected());
}

TEST_CASE("all nodes of a graph that was empty count as changed, also in a piece from the cache") {
  LongChain chain{LongChain::piece};
  while (!chain.nodes.empty()) chain.remove(0);
  chain.exec.update(chain.graph);
  chain.insert(0);
  chain.check(Route::cached, chain.exec.update(chain.graph, in_place));
  CHECK(chain.report.nodes_changed == 1);
}

TEST_CASE("a change inside a child is the inner node's, also beside a change of topology") {
  LongChain chain;
  const GraphDef part;
  part.fill(chain.side, 1U) >> part.fill(chain.side, 2U).named("inner");
  const ChildNode child = chain.graph.embed(part);
  chain.nodes[20] >> child;
  chain.check(Route::partial);
  CHECK(chain.report.nodes_changed == 3);

  const auto inner = child.body().find("inner")->as<FillNode>();
  inner.set_value(3U);
  const Node inserted = chain.insert(18);
  chain.check(Route::patched);
  CHECK(chain.exec.changed_nodes() == NodeSet{inner, inserted});
  CHECK(first_of(chain.side) == 3);

  const Node added = child.body().fill(chain.side, 4U);
  inner >> added;
  chain.check(Route::partial);
  CHECK(chain.report.nodes_changed == 1);
  CHECK(chain.exec.changed_nodes() == NodeSet{added});
  CHECK(first_of(chain.side) == 4);

  child.destroy();
  CHECK(chain.exec.update(chain.graph).nodes_changed == 4);
  CHECK(chain.exec.changed_nodes().empty());
}

TEST_CASE("the nodes of a child that are described in another order have not changed") {
  LongChain chain;
  const Buffer<unsigned> other = filled(1, 0U);
  GraphDef part;
  part.fill(chain.side, 1U).named("first");
  part.fill(other, 2U).named("second");
  const ChildNode child = chain.graph.embed(part);
  chain.nodes[20] >> child;
  chain.check(Route::partial);

  const GraphDef copy = chain.graph.clone();
  GraphDef body = copy.counterpart(child).body();
  body.find("first")->destroy();
  body.fill(chain.side, 1U).named("first");
  // A new edge, though an implied one, makes the update compare the nodes of the child's piece one by one.
  copy.counterpart(chain.nodes[19]) >> copy.counterpart(child);
  chain.check(Route::patched, chain.exec.update(copy, in_place));
  CHECK(chain.report.nodes_changed == 0);
  CHECK(chain.exec.changed_nodes().empty());
}

TEST_CASE("a new fill takes the place of a removed one, in whichever piece that is") {
  LongChain chain{0};
  std::vector<Node> fills;
  for (std::size_t i = 0; i < 3 * LongChain::piece; ++i) {
    fills.push_back(chain.graph.fill(chain.side, 0U));
    if (i > 0) fills[i - 1] >> fills[i];
  }
  const Buffer<unsigned> aside = filled(1, 0U);
  Node lone = chain.graph.fill(aside, 0U);
  chain.check(Route::rebuilt);
  for (unsigned at = 1; at + 1 < fills.size(); ++at) {
    fills[at].bypass();
    lone.destroy();
    if (at % 2 == 0) chain.exec.update(chain.graph, in_place);
    fills[at - 1].succ().clear();
    fills[at] = chain.graph.fill(chain.side, at);
    fills[at - 1] >> fills[at] >> fills[at + 1];
    lone = chain.graph.fill(aside, at);
    chain.check(Route::patched, chain.exec.update(chain.graph, in_place));
    CHECK(first_of(aside) == at);
  }
}

TEST_CASE("a node that takes another graph buffer counts as changed, also beside an insertion") {
  LongChain chain;
  const auto first = chain.graph.allocate<unsigned>(1);
  const auto second = chain.graph.allocate<unsigned>(1);
  const KernelNode user = chain.graph.for_each(1, Fold{}, first, 1U);
  chain.nodes[1] >> first.node() >> second.node() >> user >> chain.graph.deallocate(first) >>
      chain.graph.deallocate(second) >> chain.nodes[2];
  chain.check(Route::partial);
  user.set_arg(0, second);
  const Node inserted = chain.insert(4);
  chain.check(Route::patched);
  CHECK(chain.exec.changed_nodes() == NodeSet{user, inserted});
}

TEST_CASE("a graph that waits for something outside it is not cut") {
  LongChain chain;
  const Buffer<unsigned> flag = filled(1, 1U);
  chain.graph.wait_value(flag, 1U) >> chain.graph.fill(chain.side, 2U);
  chain.check(Route::rebuilt);
  chain.insert(9);
  chain.check(Route::rebuilt);
  CHECK(first_of(chain.side) == 2);
}

TEST_CASE("a replaced piece keeps its buffers for the launches that are queued") {
  LongChain chain;
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> watch = token;
  const Node branch = chain.graph.host([token = std::move(token)] {});
  chain.nodes[20] >> branch;
  chain.exec.update(chain.graph);

  const Stream first{place()};
  const Stream second{place()};
  Gate gate{first};
  chain.exec.launch(first);
  unsigned expected = chain.expected();
  branch.destroy();
  chain.insert(0);
  chain.exec.launch(chain.graph, second);
  for (const unsigned digit : chain.digits) expected = expected * 31 + digit;
  CHECK(gate.holding());
  CHECK(!watch.expired());
  gate.open();
  second.sync();
  CHECK(first_of(chain.out) == expected);
  CHECK(eventually([&] { return watch.expired(); }));
}

TEST_CASE("a profile and the native handles cover a graph that is in pieces") {
  LongChain chain;
  const Param<unsigned> digit{4};
  chain.nodes[33].set_arg(1, digit);
  chain.digits[33] = 4;
  const KernelNode node = chain.insert(20);
  chain.check(Route::patched);
  const unsigned updated = chain.expected();
  // The exec does not run these yet.
  digit.set(chain.digits[34] = 6);
  chain.nodes[1].set_arg(1, chain.digits[1] = 8);

  const Stream stream{place()};
  chain.out.assign({0U});
  const Profile times = profile(chain.exec, stream, TimeSource::events);
  CHECK(first_of(chain.out) == updated);
  CHECK(times.nodes.size() == chain.nodes.size());
  CHECK(times.nodes[20].node == node);

  const cudaGraphExec_t whole = chain.exec.native_handle();
  if (place().is_device()) {
    chain.out.assign({0U});
    REQUIRE(cudaGraphLaunch(whole, stream.native_handle()) == cudaSuccess);
    stream.sync();
    CHECK(first_of(chain.out) == updated);
    CHECK(chain.exec.node_of(chain.exec.native_handles(node).at(0)) == node);
  }
  CHECK(chain.result() == updated);
  chain.check(Route::patched);
  CHECK(chain.report.nodes_changed == 2);
  CHECK(chain.exec.native_handle() == whole);

  chain.exchange(50);
  chain.check(Route::partial);
  if (place().is_device() && !sanitized())
    CHECK(profile(chain.exec, stream).nodes.size() == chain.nodes.size());
}

namespace {

/// Gives up after about half a second.
__global__ void wait_for_flag(const volatile unsigned* flag, unsigned* seen) {
  for (int i = 0; i < 10000 && *flag == 0; ++i) __nanosleep(50000);
  *seen = *flag;
}

}  // namespace

TEST_CASE("a branch that waits for the end of a chain sees it after a change of topology", "[gpu]") {
  LongChain chain{200, {.piece_size = LongChain::piece}};
  const auto flag = filled(1, 0U);
  chain.nodes.back() >> chain.graph.for_each(1, Add{}, concurrent(flag), 1U);
  chain.check(Route::rebuilt);
  if (GENERATE(false, true)) {
    chain.graph.launch({}, wait_for_flag, flag.data(), chain.side);
  } else {
    chain.graph.launch({}, wait_for_flag, concurrent(flag), chain.side);
  }
  flag.assign({0U});
  chain.check(Route::rebuilt);
  CHECK(first_of(chain.side) == 1);
}
