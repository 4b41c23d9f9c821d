#include <numeric>

#include "record/step_kernels.hpp"

namespace cudag::test::steps {

TEST_CASE("a recorder runs its calls in order, and sets only what changed") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, always};
  const auto step = [&](std::initializer_list<unsigned> all) {
    for (const unsigned digit : all) recorder.for_each(1, Append{}, digits, digit);
  };
  step({1, 2, 3});
  CHECK(digits_after(Route::rebuilt, recorder, stream, digits) == 123);
  step({1, 2, 3});
  CHECK(digits_after(Route::unchanged, recorder, stream, digits) == 123);
  step({1, 5, 3});
  const UpdateReport report = recorder.submit();
  CHECK(report.nodes_changed == 1);
  CHECK(report.driver_calls == 1);
  step({4, 4});
  CHECK(digits_after(Route::rebuilt, recorder, stream, digits) == 15344);
  step({1, 5, 7});
  CHECK(digits_after(Route::cached, recorder, stream, digits) == 157);
  CHECK(digits_after(Route::unchanged, recorder, stream, digits) == 0);

  const RecorderStats stats = recorder.stats();
  CHECK(std::array{stats.steps, stats.unchanged, stats.patched, stats.cached, stats.rebuilt} ==
        std::array<std::size_t, 5>{6, 2, 1, 1, 2});
  CHECK(std::array{stats.cache.hits, stats.cache.misses, stats.cache.size} ==
        std::array<std::size_t, 3>{1, 1, 2});
}

namespace {
template <class Held>
struct StandsFor {
  using value_type = unsigned;
  operator Held() const { return held; }
  Held held;
};
}  // namespace

TEST_CASE("a call follows another slice, a new buffer, and what only converts to a buffer") {
  const Stream stream{place()};
  const Words both = filled(2, 0U);
  Recorder recorder{stream, always};
  const auto step = [&](const auto& digits, unsigned digit) {
    for (int call = 0; call < 2; ++call) recorder.for_each(1, Append{}, digits, digit);
    recorder.submit();
    stream.sync();
  };
  step(both.slice(0, 1), 1);
  step(both.slice(1, 1), 2);
  step(StandsFor<Words>{both.slice(1, 1)}, 3);
  CHECK(both.to_vector() == std::vector<unsigned>{11, 2233});
  for (unsigned digit = 1; digit < 10; ++digit) {
    const Words fresh = filled(1, 0U);
    step(fresh, digit);
    CHECK(first_of(fresh) == 11 * digit);
  }
}

TEST_CASE("by default, a recorder keeps 128 small topologies") {
  const Stream stream{place()};
  const Words cell = filled(1, 0U);
  Recorder recorder{stream, always};
  for (unsigned shape = 0; shape < 140; ++shape) {
    for (unsigned bit = 0; bit < 8; ++bit)
      (shape >> bit & 1U) != 0 ? recorder.fill(cell, 1U) : recorder.for_each(1, Append{}, cell, 1U);
    recorder.submit();
  }
  CHECK(recorder.stats().cache.size == 128);
}

TEST_CASE("a recorder keeps as many earlier topologies as it is told") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  const std::size_t size = GENERATE(0, 1, 2);
  Recorder recorder{stream, {.cache_size = size, .graphs = Graphs::always}};
  for (unsigned t = 0; t < 9; ++t) {
    for (unsigned i = 0; i <= t % 3; ++i) recorder.for_each(1, Append{}, digits, t);
    const Route route = t >= 3 && size == 2 ? Route::cached : Route::rebuilt;
    CHECK(digits_after(route, recorder, stream, digits) == t * std::array{1U, 11U, 111U}[t % 3]);
    CHECK(recorder.stats().cache.size == std::min<std::size_t>(size, t));
  }
}

namespace {

/// A long step that is edited between submits. A fill is a call of 0.
struct LongStep {
  explicit LongStep(const RecorderOptions& options = always) : recorder{stream, options} {
    std::iota(calls.begin(), calls.end(), 1U);
  }

  void record() {
    for (const unsigned call : calls)
      call == 0 ? recorder.fill(spare, 1U) : recorder.for_each(1, Stir{}, cell, zero, call + offset);
  }

  UpdateReport submit() {
    record();
    UpdateReport report = recorder.submit();
    check_ran();
    return report;
  }

  void check_ran() {
    for (const unsigned call : calls) expected = call == 0 ? expected : 3 * expected + call + offset;
    REQUIRE(cell.to_vector(stream)[0] == expected);
  }

  std::vector<unsigned> calls = std::vector<unsigned>(1000);
  unsigned offset = 0;
  unsigned expected = 0;
  Stream stream{place()};
  Words cell = filled(1, 0U);
  Words zero = filled(1, 0U);
  Words spare = filled(1, 0U);
  Recorder recorder;
};

}  // namespace

TEST_CASE("a long step that gains or loses a few calls costs what changed, unless that is turned off") {
  const Reshaping reshaping = GENERATE(Reshaping::adaptive, Reshaping::expected, Reshaping::whole);
  LongStep step{{.reshaping = reshaping, .graphs = Graphs::always}};
  step.submit();
  for (unsigned t = 1; t <= 6; ++t) {
    CAPTURE(reshaping, t);
    step.calls.insert(step.calls.begin() + 150 * t, {5000 + t, 6000 + t});
    if (t % 2 == 0) step.calls.erase(step.calls.begin() + 150 * t - 30);
    if (t == 5) step.calls.insert(step.calls.begin() + 700, 0);
    if (t == 6) step.offset = 1;
    const UpdateReport report = step.submit();
    const bool whole = reshaping == Reshaping::whole || (reshaping == Reshaping::adaptive && t == 1);
    CHECK((report.route == Route::rebuilt) == whole);
    if (!whole && t < 6) CHECK(report.nodes_changed <= 3);
  }
  CHECK(step.submit().route == Route::unchanged);

  // A step that fails after its model was edited leaves the last one as it was.
  step.recorder.launch({1, 4096}, append, step.cell, 9U);
  step.record();
  CHECK_THROWS_AS(step.recorder.submit(), Error);
  step.recorder.graph().instantiate(place()).launch(step.stream);
  step.check_ran();
  CHECK(step.submit().route <= Route::patched);
}

TEST_CASE("long steps that take turns settle into an exec each") {
  LongStep step;
  const unsigned shapes = GENERATE(2U, 4U);
  for (unsigned t = 0; t < 4 * shapes; ++t) {
    const auto fill = step.calls.insert(step.calls.begin() + 100 + 200 * (t % shapes), 0);
    const UpdateReport report = step.submit();
    step.calls.erase(fill);
    CAPTURE(shapes, t);
    if (t >= (shapes == 2 ? 2 : 2 * shapes)) CHECK(report.route == Route::cached);
    if (t >= 2 * shapes) CHECK(report.nodes_changed == 0);
  }
  CHECK(step.recorder.stats().cache.size == shapes - 1);
}

TEST_CASE("what a recorder drops or refuses never runs, and the last step stays") {
  const Stream stream{place()};
  const Words digits = filled(2, 0U);
  Recorder recorder{stream, always};
  const auto step = [&](unsigned digit) {
    recorder.for_each(1, Append{}, digits, 1U);
    recorder.for_each(1, Append{}, digits, digit);
  };
  step(2);
  CHECK(digits_after(Route::rebuilt, recorder, stream, digits) == 12);
  step(3);
  recorder.discard();

  recorder.for_each(1, Append{}, digits, 1U);
  check_refused(Errc::bad_argument, {"8 bytes", "4"}, [&] { recorder.copy(digits, digits.slice(0, 1)); });
  check_refused(Errc::bad_argument, {"-1"}, [&] { recorder.for_each(-1, Append{}, digits, 9U); });
  check_refused(Errc::bad_argument, {"block"}, [&] { recorder.launch({1, 0}, append, digits, 9U); });
  check_refused(Errc::bad_argument, {"2 arguments"}, [&] { recorder.launch({}, Kernel{append}, digits); });
  recorder.for_each(1, Append{}, digits, 2U);
  CHECK(digits_after(Route::unchanged, recorder, stream, digits) == 12);

  // The host cannot run this kernel, and no device has such a block.
  recorder.for_each(1, Append{}, digits, 8U);
  recorder.launch({1, 4096}, append, digits, 9U);
  CHECK_THROWS_AS(recorder.submit(), Error);
  run(recorder.graph());
  step(2);
  CHECK(digits_after(Route::unchanged, recorder, stream, digits) == 1212);

  step(7);
  Recorder moved = std::move(recorder);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  check_refused(Errc::bad_argument, {"moved from"}, [&] { recorder.submit(); });
  CHECK(digits_after(Route::patched, moved, stream, digits) == 17);
}

TEST_CASE("submit does not wait, and queued steps keep their values") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, always};
  recorder.for_each(1, Append{}, digits, 1U);
  recorder.submit();
  Gate gate{stream};
  for (unsigned digit = 2; digit < 6; ++digit) {
    recorder.for_each(1, Append{}, digits, digit);
    recorder.submit();
  }
  recorder = Recorder{stream, always};
  CHECK(gate.holding());
  gate.open();
  CHECK(digits.to_vector(stream)[0] == 12345);
}

TEST_CASE("a recorder takes an embedded graph and a Param as they were at the call") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  const GraphDef twice;
  const KernelNode node = twice.repeat(2).body().for_each(1, Append{}, digits, 1U);
  const Param<unsigned> last{0};
  Recorder recorder{stream, always};
  const auto step = [&](unsigned digit) {
    recorder.embed(twice);
    node.set_arg(1, digit);
    recorder.embed(twice);
    recorder.for_each(1, Append{}, digits, last);
    last.set(digit + 1);
  };
  step(2);
  CHECK(digits_after(Route::rebuilt, recorder, stream, digits) == 11220);
  step(4);
  CHECK(digits_after(Route::patched, recorder, stream, digits) == 22443);
  run(recorder.graph());
  CHECK(first_of(digits) == 22443);
}

TEST_CASE("order_by_data lets independent calls overlap, and no call pass one of unknown accesses") {
  const Stream stream{place()};
  std::array cells{filled(1, 0U), filled(1, 0U), filled(1, 0U)};
  Recorder recorder{stream, {.order_by_data = true, .graphs = Graphs::always}};
  const auto edges_of_step = [&](std::size_t second) {
    recorder.for_each(1, Append{}, cells[0], 1U);
    recorder.for_each(1, Append{}, cells[second], 2U);
    recorder.for_each(1, Append{}, cells[2].data(), 3U);
    recorder.for_each(1, Append{}, cells[0], 4U);
    recorder.for_each(1, Append{}, cells[2], 5U);
    recorder.submit();
    const GraphDef graph = recorder.graph();
    const std::vector<Node> nodes{graph.nodes().begin(), graph.nodes().end()};
    std::string edges;
    for (std::size_t to = 0; to < nodes.size(); ++to) {
      for (std::size_t from = 0; from < to; ++from) {
        if (nodes[from].succ().contains(nodes[to])) edges += std::to_string(from) + std::to_string(to) + ' ';
      }
    }
    return edges;
  };
  CHECK(edges_of_step(1) == "02 12 23 24 ");
  CHECK(edges_of_step(0) == "01 02 12 23 24 ");
  CHECK(edges_of_step(1) == "02 12 23 24 ");
  stream.sync();
  CHECK(std::array{first_of(cells[0]), first_of(cells[1]), first_of(cells[2])} ==
        std::array{1412414U, 22U, 353535U});
  CHECK(recorder.stats().cached == 1);
}

TEST_CASE("direct steps give the same results, and are counted apart") {
  const Stream stream{place()};
  const Words digits = filled(2, 0U);
  const Buffer<unsigned> seen{Host{}, 1};
  unsigned sum = 0;
  Recorder recorder{stream, {.direct_steps = 2, .graphs = Graphs::always}};
  for (unsigned t = 1; t <= 3; ++t) {
    recorder.fill(digits, t);
    recorder.for_each(1, Append{}, digits, 7U);
    recorder.copy(seen, digits.slice(0, 1));
    recorder.host([&] { sum += seen.data()[0]; });
    recorder.submit();
  }
  stream.sync();
  CHECK(sum == 17 + 27 + 37);
  CHECK(recorder.stats().direct == 2);
  CHECK(recorder.stats().steps == 3);
}

TEST_CASE("a recorder on the host refuses captured work by name") {
  const Stream stream{Host{}};
  Recorder recorder{stream, always};
  check_refused(Errc::unsupported, {"no host form"}, [&] { recorder.capture([](cudaStream_t) {}); });
  check_refused(Errc::unsupported, {"no host form"}, [&] { recorder.stream_task([](cudaStream_t) {}); });
}

}  // namespace cudag::test::steps
