#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a graph buffer must be used between its allocation and its free") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const auto scratch = g.allocate<unsigned>(1).named("scratch");
  const auto left = g.fill(concurrent(scratch), 1U).named("left");
  const auto right = g.fill(concurrent(scratch), 1U).named("right");
  const auto free = g.deallocate(scratch).named("free");
  const auto instantiate = [&] { (void)g.instantiate(place()); };
  scratch.node() >> left >> free;
  check_refused(Errc::bad_argument, {"\"right\"", "\"scratch\""}, instantiate);
  scratch.node() >> right;
  check_refused(Errc::bad_argument, {"\"right\"", "\"free\""}, instantiate);

  right.set_dst(out);
  GraphExec exec = g.instantiate(place());
  right.set_dst(concurrent(scratch));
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
      g.join();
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

TEST_CASE("a graph buffer may be managed, and names its peers") {
  const Buffer<unsigned> out{Host{}, {0U}};
  const GraphDef g;
  const AllocOptions options{.managed = true, .peers = {Device{0}}};
  const auto shared = g.allocate<unsigned>(1, options);
  CHECK(shared.node().options() == options);
  shared.node() >> g.fill(shared, 5U) >> g.for_each(1, Add{}, shared, 2U) >>
      g.host([](unsigned* to, const unsigned* from) { *to = *from; }, out, shared) >> g.deallocate(shared);
  run(g);
  CHECK(first_of(out) == 7);

  const GraphDef unfreed;
  const auto result = unfreed.allocate<unsigned>(1, {.managed = true});
  result.node() >> unfreed.fill(result, 9U);
  GraphExec exec = unfreed.instantiate(place());
  run(exec);
  CHECK(*exec.buffer(result).data() == 9);
  const Buffer<unsigned> taken = exec.take(result);
  REQUIRE(slice_of(taken).memory->type != detail::Memory::Type::device);
  CHECK(*taken.data() == 9);

  const GraphDef plain;
  plain.allocate<unsigned>(1);
  const GraphDef with_peer;
  with_peer.allocate<unsigned>(1, {.peers = {Device{0}}});
  CHECK(diff(plain, with_peer).at(0).field == "options");
  run(with_peer);
}

TEST_CASE("a managed graph buffer follows its size and kind, and outlives its exec while a launch needs it") {
  const Buffer<unsigned> out{Host{}, 1};
  const auto described = [&](std::size_t n, const AllocOptions& options) {
    const GraphDef g;
    const auto words = g.allocate<unsigned>(n, options);
    const RepeatNode loop = g.repeat(n);
    loop.body().for_each(n, Add{}, words, 1U);
    words.node() >> g.fill(words, 10U) >> loop >> g.copy(out, words.slice(n - 1, 1)) >> g.deallocate(words);
    return g;
  };
  const AllocOptions managed{.managed = true};
  const AllocOptions peers{.peers = {Device{0}, Device{0}}};
  const Stream stream{place()};
  GraphExec exec{place()};
  const auto result = [&](Route route, const GraphDef& g) {
    CHECK(exec.launch(g, stream).route == route);
    return out.to_vector(stream)[0];
  };
  CHECK(result(Route::rebuilt, described(2, managed)) == 12);
  CHECK(result(Route::unchanged, described(2, managed).clone()) == 12);
  CHECK(result(Route::rebuilt, described(2, peers)) == 12);
  CHECK(result(Route::rebuilt, described(2000, managed)) == 2010);
  CHECK(result(Route::cached, described(2, managed)) == 12);

  exec.update(described(3, managed));
  Gate gate{stream};
  exec.launch(stream);
  exec = GraphExec{place()};
  CHECK(gate.holding());
  gate.open();
  CHECK(out.to_vector(stream)[0] == 13);
}

TEST_CASE("a peer that is no device is refused, and the peaks of graph memory start again", "[gpu]") {
  const GraphDef far;
  far.allocate<unsigned>(1, {.peers = {Device{Device::count()}}}).named("far");
  check_refused(Errc::no_device, {"\"far\""}, [&] { run(far); });

  constexpr std::size_t bytes = std::size_t{512} << 20;
  {
    const GraphDef g;
    const auto large = g.allocate<char>(bytes);
    large.node() >> g.fill(large, 'x') >> g.deallocate(large);
    run(g);
  }
  trim_graph_memory();
  CHECK(graph_memory().peak_reserved_bytes >= bytes);
  reset_graph_memory_peaks();
  CHECK(graph_memory().peak_reserved_bytes < bytes);
  CHECK(graph_memory().peak_used_bytes < bytes);
}
