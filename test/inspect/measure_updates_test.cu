#include <numeric>

#include "inspect/pictures.hpp"
#include "inspect/text.hpp"
#include "support/chain.hpp"

using namespace cudag;
using namespace cudag::test;
using namespace std::chrono_literals;

namespace {

ComparisonOptions briefly() {
  return {.warmups = 2, .rounds = 2, .steps_per_turn = 3, .turn_limit = 1h, .period = 1};
}

std::string names_in(const UpdateComparison& times) {
  std::string names;
  for (const UpdateTiming& row : times.rows) names += row.name + "; ";
  return names;
}

std::string why_without(const UpdateComparison& times, std::string_view name) {
  const auto way = std::ranges::find(times.left_out, name, &UpdateComparison::LeftOut::name);
  return way == times.left_out.end() ? "it was timed" : way->reason;
}

__global__ void add_amount(unsigned* sum, unsigned amount) { *sum += amount; }

}  // namespace

TEST_CASE("measure_updates runs each step once, in each way that the place has") {
  const Stream stream{place()};
  const auto sum = filled(1, 0U);
  const GraphDef g;
  const KernelNode node = g.for_each(1, Add{}, sum, 0U);
  unsigned steps = 0;
  ComparisonOptions options = briefly();
  options.check = [&] { CHECK(first_of(sum) == steps * (steps + 1) / 2); };
  const auto edit = [&](std::size_t step) {
    CHECK(step == steps);
    node.set_arg(1, ++steps);
  };
  const UpdateComparison times = measure_updates(g, stream, edit, options);

  CHECK(names_in(times) ==
        (place().is_host() ? "cudag; instantiating again; "
                           : "cudag; cudag with device_patching; cuGraphExecUpdate; instantiating again; "));
  CHECK(times.rows.size() + times.left_out.size() == 4);
  CHECK(times.at("cudag").routes[Route::patched] == 14);
  CHECK(times.at("cudag").routes[Route::rebuilt] == 0);
  CHECK(times.at("instantiating again").routes[Route::rebuilt] == 14);
  CHECK((times.rows.front().exec_options && !times.rows.back().exec_options));
  for (const UpdateTiming& row : times.rows) {
    CHECK((row.update.samples == 6 && row.step.samples == 2 && row.device.samples > 0));
    CHECK((row.launch.min.count() > 0 && row.host.min >= row.update.min + row.launch.min - 1ns));
  }
  CHECK(times.advice().starts_with("Use " + times.best().name + ": "));
  if (place().is_host())
    check_mentions(printed(times), {"Without cuGraphExecUpdate: the host has no driver"});
  check_refused(Errc::bad_argument, {"\"cudag\""}, [&] { return times.at("other"); });
}

TEST_CASE("the manual's comparison gives options that can be used") {
  const Stream stream{place()};
  const GraphDef g;
  const KernelNode node = g.for_each(1, Add{}, filled(1, 0U), 0U);
  std::ostringstream out;
  // [snippet: measure-updates]
  const UpdateComparison times =
      measure_updates(g, stream, [&](std::size_t step) { node.set_arg(1, static_cast<unsigned>(step)); });
  out << times;
  GraphExec exec = g.instantiate(stream.location(), times.best().exec_options.value_or(ExecOptions{}));
  // [end]
  CAPTURE(times);
  CHECK(exec.update(g).route == Route::unchanged);
  check_mentions(out.str(), {"update", "launch", "device", "step", "±", " patched", "Use "});
}

TEST_CASE("measure_updates keeps the edit, the device and the whole step apart") {
  const Stream stream{place()};
  const GraphDef g;
  g.host([] { std::this_thread::sleep_for(1ms); });
  ComparisonOptions options = briefly();
  options.alternatives = false;
  options.execs = {{.cache_size = 0, .programmatic_edges = false}};
  const UpdateComparison times =
      measure_updates(g, stream, [](std::size_t) { std::this_thread::sleep_for(2ms); }, options);
  const UpdateTiming& row = times.at("cudag with cache_size = 0, programmatic_edges = false");
  // A sleep is never shorter than it was asked to be.
  CHECK((row.update.min >= 2ms && row.device.min > 0.9ms && row.step.min > 0.9ms));
  CHECK(row.routes[Route::unchanged] == 14);
}

TEST_CASE("every way is timed on the same mix of edits that repeat") {
  const Stream stream{place()};
  std::array<std::vector<std::size_t>, 3> seen;
  ComparisonOptions options{.execs = {}, .alternatives = false, .warmups = 0, .rounds = 3, .turn_limit = 0h};
  for (auto& steps : seen) {
    options.others.push_back({std::to_string(options.others.size()),
                              [&steps](std::size_t step) { steps.push_back(step); }, [] {}});
  }
  const auto measured = [&] { return measure_updates(GraphDef{}, stream, [](std::size_t) {}, options); };
  const UpdateComparison times = measured();
  CHECK(names_in(times) == "0; 1; 2; ");
  CHECK(times.at("1").update.samples == 6);
  // A turn has seven steps and a round 21, so only the changing order shows a way each part of a cycle of 3.
  for (const auto& steps : seen) {
    REQUIRE(steps.size() == 21);
    CHECK((1 << steps[0] % 3 | 1 << steps[7] % 3 | 1 << steps[14] % 3) == 0b111);
  }
  options.period = 5;
  CHECK(measured().at("1").update.samples == 15);
  options.period = 0;
  check_refused(Errc::bad_argument, {"period"}, measured);
}

TEST_CASE("a step is no shorter than its calls, though the stream is late to begin") {
  const Stream stream{place()};
  const GraphDef late;
  late.host([] { std::this_thread::sleep_for(20ms); });
  GraphExec exec = late.instantiate(stream.location());
  ComparisonOptions options{.execs = {}, .alternatives = false, .warmups = 0, .rounds = 1, .turn_limit = 0h};
  std::size_t now = 0;
  constexpr std::size_t before_the_queued = 4;
  const auto update = [&](std::size_t step) {
    now = step;
    std::this_thread::sleep_for(1ms);
  };
  options.others = {{"mine", update, [&] {
                       if (now == before_the_queued) exec.launch(stream);
                     }}};
  CHECK(measure_updates(late, stream, update, options).best().step.min >= 1ms);
}

TEST_CASE("measure_updates takes changes of shape, and a graph that is described again") {
  const Stream stream{place()};
  const auto sum = filled(1, 0U);
  GraphDef g;
  unsigned expected = 0;
  const auto describe = [&](std::size_t step) {
    g = GraphDef{};
    const Node add = g.for_each(1, Add{}, sum, 1U);
    if (step % 2 == 0) g.host([] {}).named("log") >> add;
    ++expected;
  };
  ComparisonOptions options = briefly();
  options.execs = {{}, {.cache_size = 0}};
  const UpdateComparison times = measure_updates(g, stream, describe, options);
  CHECK(times.at("cudag").routes[Route::cached] > 0);
  CHECK(times.at("cudag with cache_size = 0").routes[Route::cached] == 0);
  check_mentions(why_without(times, "cuGraphExecUpdate"), {place().is_host() ? "host" : "topology"});
  // The whole update ran no graph at the step that it refused.
  CHECK(first_of(sum) == expected - (place().is_host() ? 0 : 1));
}

TEST_CASE("measure_updates leaves out a way that cannot do the job, and stops at the caller's faults") {
  const Stream stream{place()};
  Chain chain{2};
  const auto nothing = [](std::size_t) {};
  ComparisonOptions options = briefly();
  options.others = {
      {awkward_names[0] + "\n", nothing, [] {}},
      {"late", [](std::size_t step) { throw Error{Errc::unsupported, "a\\b" + std::to_string(step)}; },
       [] {}}};
  const UpdateComparison times = measure_updates(chain.graph, stream, nothing, options);
  check_refused(Errc::bad_argument, {"left out", "a\\b"}, [&] { return times.at("late"); });
  check_mentions(filtered("python3 -c 'import json, sys; j = json.load(sys.stdin); r = j[\"rows\"]\n"
                          "print(r[0][\"routes\"], r[0][\"update\"][\"samples\"], r[-1][\"name\"], "
                          "j[\"left_out\"][-1][\"reason\"])'",
                          to_json(times)),
                 {"{'unchanged': 14} 6 say \"hi\"\n a\\b"});

  const auto refused = [&](Errc code, std::string_view words, const std::function<void(std::size_t)>& edit) {
    check_refused(code, {words}, [&] { return measure_updates(chain.graph, stream, edit, options); });
  };
  refused(Errc::cycle, "cycle", [&](std::size_t step) {
    if (step == 3) chain.nodes[1] >> chain.nodes[0];
  });
  refused(Errc::bad_argument, "empty function", {});
  options.others = {{"cudag", nothing, [] {}}};
  refused(Errc::bad_argument, "both \"cudag\"", nothing);
  options.others = {{"mine", nothing, {}}};
  refused(Errc::bad_argument, "no launch", nothing);
  options = {.rounds = 0};
  refused(Errc::bad_argument, "rounds", nothing);
  options = {.execs = {}, .alternatives = false};
  refused(Errc::bad_argument, "no way", nothing);
  options = {.alternatives = false};
  const Node stray = chain.graph.fill(chain.out, 0U).named("stray");
  refused(Errc::bad_argument, "stray", nothing);
  stray.destroy();
  chain.graph.host([] { throw std::domain_error{"no"}; });
  CHECK_THROWS_AS(measure_updates(chain.graph, stream, nothing), std::domain_error);
}

TEST_CASE("the advice and best() stay with the first way unless another is clearly faster") {
  const auto around = [](double median) {
    return timing_of({Microseconds{1.1 * median}, Microseconds{0.9 * median}, Microseconds{median}});
  };
  CHECK(std::abs(Microseconds{around(100).first_quartile}.count() - 95) < 1e-9);
  CHECK(std::abs(Microseconds{around(100).mean}.count() - 100) < 1e-9);
  check_refused(Errc::bad_argument, {"no samples"}, [] { return timing_of({}); });
  UpdateComparison times;
  check_refused(Errc::bad_argument, {"no rows"}, [&] { return times.best(); });
  times.rows.resize(2);
  times.rows[0].name = "plain";
  times.rows[1].name = "tuned";
  times.rows[0].step = times.rows[0].host = around(100);
  times.rows[1].step = times.rows[1].host = around(95);
  CHECK(times.best().name == "plain");
  check_mentions(to_json(times), {R"("best": "plain")"});
  CHECK(times.advice() == "Use plain: a step takes 100 us, and no other way is clearly faster.");
  times.rows[1].host = around(20);
  check_mentions(times.advice(), {"Use plain", "tuned takes 20.0 us of it, not 100."});
  times.rows[1].step = around(50);
  CHECK(times.advice() == "Use tuned: a step takes 50.0 us, against 100 for plain.");
  times.rows.push_back(times.rows[1]);
  times.rows[2].name = "unsteady";
  times.rows[2].step = timing_of({Microseconds{10}, Microseconds{40}, Microseconds{900}});
  CHECK(times.advice() == "Use tuned: a step takes 50.0 us, against 100 for plain.");
  CHECK(times.best().name == "tuned");
}

TEST_CASE("the table explains a host time that exceeds its step") {
  UpdateComparison times;
  times.rows.resize(1);
  times.rows[0].step = times.rows[0].host = timing_of({Microseconds{10}});
  CHECK(printed(times).find("idle stream") == std::string::npos);
  times.rows[0].host = timing_of({Microseconds{12}});
  check_mentions(printed(times), {"idle stream"});
}

TEST_CASE("measure_updates times a recorded step") {
  const Stream stream{place()};
  const auto sum = filled(1, 0U);
  unsigned expected = 0;
  // [snippet: measure-recorder]
  const UpdateComparison times = measure_updates(stream, [&](Recorder& recorder, std::size_t step) {
    recorder.for_each(1, Add{}, sum, static_cast<unsigned>(step));
  });
  // [end]
  CAPTURE(times);
  CHECK(names_in(times) ==
        (place().is_host() ? "recorder; " : "recorder; recorder with device_patching; no graph; "));
  const RouteCounts& routes = times.at("recorder").routes;
  CHECK(routes[Route::patched] + routes[Route::direct] > 0);
  for (const UpdateTiming& row : times.rows)
    CHECK(row.recorder_options.value().graphs == (row.name == "no graph" ? Graphs::never : Graphs::adaptive));
  sum.assign({0U});
  const auto record = [&](Recorder& recorder, std::size_t step) {
    recorder.for_each(1, Add{}, sum, static_cast<unsigned>(step));
    expected += static_cast<unsigned>(step);
  };
  static_cast<void>(measure_updates(stream, record, briefly()));
  CHECK(first_of(sum) == expected);
  const ComparisonOptions both{.recorders = {{}, {.pageable_sources = true}}, .rounds = 1};
  CHECK(measure_updates(stream, record, both).rows[1].name == "recorder with pageable_sources");
  check_refused(Errc::bad_argument, {"calls submit"}, [&] {
    return measure_updates(stream, [&](Recorder& recorder, std::size_t step) {
      record(recorder, step);
      recorder.submit();
    });
  });
}

TEST_CASE("measure_updates takes imported graphs, and says why the whole update cannot", "[gpu]") {
  const Stream stream{place()};
  const auto sum = filled(1, 0U);
  const GraphDef captured;
  captured.capture([&](cudaStream_t s) { add_amount<<<1, 1, 0, s>>>(sum.data(), 1); });
  const GraphDef g = GraphDef::from_native(captured.to_native().native_handle());
  const KernelNode node = *g.find(add_amount);
  unsigned expected = 0;
  const auto edit = [&](std::size_t step) {
    node.set_arg(1, static_cast<unsigned>(step));
    expected += static_cast<unsigned>(step);
  };
  CHECK(measure_updates(g, stream, edit, briefly()).at("cuGraphExecUpdate").routes[Route::whole] == 14);
  CHECK(first_of(sum) == expected);

  const auto whole = [&](const std::function<void(std::size_t)>& change) {
    return why_without(measure_updates(g, stream, change, briefly()), "cuGraphExecUpdate");
  };
  if (has_clusters()) {
    check_mentions(whole([&](std::size_t step) { node.set_config({.grid = 4, .cluster = 2U << step % 2}); }),
                   {"cluster"});
  }
  const Node branch = g.if_then(g.condition(1));
  check_mentions(whole(edit), {"branch"});
  branch.destroy();
  static_cast<void>(g.allocate<int>(4));
  check_mentions(whole(edit), {"allocated"});

  // The step that is captured cannot wait, and the one that runs straight in the stream can.
  ComparisonOptions options = briefly();
  options.recorders = {{.graphs = Graphs::always}};
  const UpdateComparison waiting = measure_updates(
      stream, [](Recorder& recorder, std::size_t) { recorder.capture(cudaStreamSynchronize); }, options);
  CHECK(names_in(waiting) == "no graph; ");
  CHECK(waiting.best().device_includes_enqueue);
}
