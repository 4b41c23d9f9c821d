#include <cmath>
#include <cstdlib>

#include "inspect/pictures.hpp"
#include "inspect/text.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;
using namespace std::chrono_literals;

namespace {

__global__ void count_down(int* left, ConditionHandle again) { again.set(--*left > 0 ? 1 : 0); }

/// Takes a known time, on either side.
struct Spin {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned microseconds) const {
#ifdef __CUDA_ARCH__
    const auto now = [] {
      unsigned long long nanoseconds = 0;
      asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
      return nanoseconds;
    };
    const unsigned long long end = now() + microseconds * 1000ULL;
    for (int tries = 0; tries < 10'000'000 && now() < end;) ++tries;
#else
    std::this_thread::sleep_for(std::chrono::microseconds{microseconds});
#endif
  }
};

/// start >> (slow | quick) >> a child with two nodes in a chain.
struct Timed {
  Timed() {
    start >> (slow | quick) >> child;
    inner >> last;
  }
  static KernelNode spin(const GraphDef& into, unsigned microseconds, const char* name) {
    return into.for_each(1, Spin{}, microseconds).named(name);
  }

  GraphDef g;
  KernelNode start = spin(g, 1000, "start");
  KernelNode slow = spin(g, 3000, "slow");
  KernelNode quick = spin(g, 500, "quick");
  ChildNode child = g.embed(GraphDef{}).named("child");
  KernelNode inner = spin(child.body(), 2000, "inner");
  KernelNode last = spin(child.body(), 700, "last");
  Stream stream{place()};
};

void check_lasts(const Profile& times, const Node& node, double microseconds) {
  CAPTURE(times, node);
  CHECK(times.at(node).duration.count() > 0.9 * microseconds);
  if (!sanitized()) CHECK(times.at(node).duration.count() < 1.1 * microseconds);
}

/// CUPTI serves one client. Where the sanitizer is that one, this checks that a profile says so.
bool cupti_is_taken(GraphExec& exec, TimeSource source = TimeSource::cupti) {
  if (source != TimeSource::cupti || !sanitized()) return false;
  check_refused(Errc::unsupported, {"CUPTI", "TimeSource::events"},
                [&] { return profile(exec, Stream{place()}); });
  return true;
}

}  // namespace

TEST_CASE_METHOD(Timed, "a profile times kernels of known length within 10%", "[gpu]") {
  const TimeSource source = GENERATE(TimeSource::cupti, TimeSource::events);
  GraphExec exec = g.instantiate(place());
  run(exec);
  SKIP_IF(cupti_is_taken(exec, source), "compute-sanitizer takes CUPTI's place");
  for (const unsigned length : {3000U, 4000U}) {
    slow.set_arg(0, length);
    exec.update(g);
    const Profile times = profile(exec, stream, source);
    for (const KernelNode& node : {start, slow, quick, inner, last})
      check_lasts(times, node, node.arg<unsigned>(0));
    check_lasts(times, child, 2700);
    if (!sanitized()) CHECK(std::abs(times.total.count() / (length + 3700) - 1) < 0.1);
    std::vector<Node> path;
    for (const NodeTime& time : times.critical_path()) path.push_back(time.node);
    CHECK(path == std::vector<Node>{start, slow, inner, last});
  }
}

TEST_CASE_METHOD(Timed, "a profile times tasks, copies and branches", "[gpu]") {
  const TimeSource source = GENERATE(TimeSource::cupti, TimeSource::events);
  const auto x = filled(1 << 20, 0);
  const Node fill = g.fill(x, 0);
  const Node copy = g.copy(filled(1 << 20, 0), x);
  const Node task = g.stream_task([](cudaStream_t into) {
    for (int i = 0; i < 2; ++i) detail::for_each_kernel<<<1, 1, 0, into>>>(1, Spin{}, 600U);
  });
  const auto branch = g.if_else(g.condition(1));
  spin(branch.then_body(), 900, "taken") >> spin(branch.then_body(), 400, "also taken");
  const Node skipped = spin(branch.else_body(), 5000, "skipped");
  child >> fill >> copy >> task >> branch;
  quick.set_enabled(false);
  GraphExec exec = g.instantiate(place());
  run(exec);
  SKIP_IF(cupti_is_taken(exec, source), "compute-sanitizer takes CUPTI's place");
  const Profile times = profile(exec, stream, source);
  check_lasts(times, start, 1000);
  check_lasts(times, slow, 3000);
  check_lasts(times, task, 1200);
  check_lasts(times, branch, 1300);
  CHECK(times.at(fill).start < times.at(copy).start);
  for (const Node& idle : {skipped, Node{quick}})
    check_refused(Errc::bad_argument, {"no time"}, [&] { return times.at(idle); });
}

TEST_CASE("the total of a profile agrees with measure, for a small graph that begins with a copy", "[gpu]") {
  const Buffer<float> host{Host{}, std::vector<float>(1 << 15, 1.0F)};
  const auto x = filled(1 << 15, 0.0F);
  const GraphDef g;
  Flow chain = g.copy(x, host);
  for (int i = 0; i < 3; ++i) chain = chain >> g.for_each(1, Spin{}, 30U);
  chain >> g.copy(host, x);
  GraphExec exec = g.instantiate(place());
  SKIP_IF(cupti_is_taken(exec), "compute-sanitizer takes CUPTI's place");
  const Stream stream{place()};
  const double measured = Microseconds{measure(exec, stream).device.median}.count();
  // Another process may interrupt one launch, so the median counts.
  std::vector<Milliseconds> totals;
  for (int i = 0; i < 5; ++i) totals.emplace_back(profile(exec, stream).total);
  const double profiled = Microseconds{timing_of(totals).median}.count();
  CAPTURE(measured, profiled);
  CHECK(std::abs(profiled / measured - 1) < 0.25);
}

TEST_CASE("CUPTI times each pass of a loop, and nodes in nested bodies", "[gpu]") {
  const GraphDef g;
  const Condition again = g.condition(1);
  const GraphDef pass = g.while_loop(again).body();
  const auto branch = pass.if_else(pass.condition(1));
  const GraphDef deep = branch.then_body().if_then(branch.then_body().condition(1)).then_body();
  const GraphDef other = g.switch_on(g.condition(1), 2).branch(1);
  const std::array once{Timed::spin(g, 300, "top"), Timed::spin(other, 400, "other"),
                        Timed::spin(other.if_then(g.condition(1)).then_body(), 500, "other inner")};
  const std::array thrice{Timed::spin(pass, 600, "pass"), Timed::spin(branch.then_body(), 800, "then"),
                          Timed::spin(deep, 1000, "deep")};
  const Node skipped = Timed::spin(branch.else_body(), 100, "skipped");
  pass.launch({}, count_down, filled(1, 3), again);
  static_cast<void>(g.condition());

  GraphExec exec = g.instantiate(place());
  SKIP_IF(cupti_is_taken(exec), "compute-sanitizer takes CUPTI's place");
  const Profile times = profile(exec, Stream{place()});
  for (const KernelNode& node : once) check_lasts(times, node, node.arg<unsigned>(0));
  for (const KernelNode& node : thrice) {
    check_lasts(times, node, 3.0 * node.arg<unsigned>(0));
    CHECK(times.at(node).runs.size() == 3);
  }
  check_refused(Errc::bad_argument, {"no time"}, [&] { return times.at(skipped); });
}

TEST_CASE("timing by events runs once what the exec runs, not what was set since") {
  const auto x = filled(4, 1.0F);
  const Param factor{2.0F};
  const GraphDef g;
  const auto scratch = g.allocate<float>(4);
  const auto branch = g.if_then(g.condition(1));
  branch.then_body().for_each(4, Scale{}, pack([](float f) { return f; }, factor), scratch);
  const auto removed = g.fill(x, 9.0F);
  scratch.node() >> g.copy(scratch, x) >> branch >> g.copy(x, scratch) >> removed >> g.deallocate(scratch);
  GraphExec exec = g.instantiate(place());
  removed.bypass();
  exec.update(g);
  factor.set(5.0F);
  const Profile times = profile(exec, Stream{place()}, TimeSource::events);
  CHECK(first_of(x) == 2.0F);
  CHECK(times.nodes.size() == 5);
  CHECK(times.nodes[2].node == branch);
}

TEST_CASE_METHOD(Timed, "a profile prints, colours a picture and writes a trace") {
  quick.destroy();
  slow.named(awkward_names[0] + "\n\\\x01");
  GraphExec exec = g.instantiate(place());
  SKIP_IF(place().is_device() && cupti_is_taken(exec), "compute-sanitizer takes CUPTI's place");
  // [snippet: profile]
  const Profile times = profile(exec, stream);
  const std::string dot = to_dot(g, times);          // coloured by time
  const std::string trace = to_chrome_trace(times);  // for ui.perfetto.dev
  // [end]
  CHECK(times.at(start).start == 0us);
  CHECK(times.at(inner).depth == 1);
  CHECK(times.critical_path().size() == 4);
  check_mentions(printed(times), {"duration us", "* start", "*   inner", "on the critical path"});
  check_mentions(draws() ? drawn_text(dot) : dot, {" µs"});
  check_mentions(dot, {"#f8765a"});
  CHECK(filtered("python3 -X utf8 -c 'import json, sys\n"
                 "print(*(e[\"name\"] for e in json.load(sys.stdin)[\"traceEvents\"] if e.get(\"dur\")))'",
                 trace) == "start say \"hi\"\n\\␁ child inner last\n");
  check_refused(Errc::foreign_node, {"profile"}, [&] { return to_dot(g.clone(), times); });
}

TEST_CASE_METHOD(Timed, "without CUPTI, a profile says so and offers events") {
  GraphExec exec{place()};
  check_refused(Errc::bad_argument, {"empty"}, [&] { return profile(exec, stream); });
  exec.update(g);
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment.
  setenv("CUDAG_CUPTI_LIBRARY", "/no/such/libcupti.so", 1);
  check_refused(Errc::unsupported, {"CUPTI", "TimeSource::events"},
                [&] { return profile(exec, stream, TimeSource::cupti); });
  unsetenv("CUDAG_CUPTI_LIBRARY");
  // NOLINTEND(concurrency-mt-unsafe)
}
