#include "record/step_kernels.hpp"

namespace cudag::test::steps {
namespace {

int task_calls = 0;

/// As a library does, it picks its launches by the size. Three take scratch memory.
void append_often(cudaStream_t stream, unsigned* digits, unsigned times) {
  ++task_calls;
  unsigned* target = digits;
  if (times == 3) {
    must(cudaMallocAsync(&target, sizeof *target, stream));
    must(cudaMemcpyAsync(target, digits, sizeof *target, cudaMemcpyDefault, stream));
  }
  for (unsigned i = 0; i < times; ++i) append<<<1, 1, 0, stream>>>(target, times);
  if (times != 3) return;
  must(cudaMemcpyAsync(digits, target, sizeof *target, cudaMemcpyDefault, stream));
  must(cudaFreeAsync(target, stream));
}

constexpr std::array repeated{0U, 1U, 22U, 333U, 4444U};

}  // namespace

TEST_CASE("a recorder captures a task only for arguments that it has not seen", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, always};
  task_calls = 0;
  for (const unsigned times : {1, 3, 2, 2, 3, 1, 4, 3}) {
    recorder.stream_task(append_often, digits, times);
    recorder.stream_task(append_often, digits, times);
    recorder.submit();
    CHECK(digits.to_vector(stream)[0] ==
          std::stoul(std::to_string(repeated[times]) + std::to_string(repeated[times])));
    digits.assign({0U});
  }
  CHECK(task_calls == 4);
  CHECK(recorder.stats().task_captures == 4);

  // Nothing tells whether what it captures has changed.
  unsigned times = 1;
  const auto by_reference = [&](cudaStream_t s) { append_often(s, digits.data(), times); };
  for (; times <= 2; ++times) {
    recorder.stream_task(by_reference);
    recorder.submit();
  }
  CHECK(digits.to_vector(stream)[0] == 122);
}

TEST_CASE("remembered captures are bounded, and keep no buffer alive", "[gpu]") {
  const Stream stream{place()};
  Recorder recorder{stream, always};
  auto owner = std::make_shared<Words>(filled(1, 0U));
  const std::weak_ptr<void> watch = owner;
  {
    const Words digits = Words::borrow(owner->data(), 1, owner);
    owner.reset();
    const auto step = [&](unsigned digit) {
      recorder.stream_task([](cudaStream_t s, unsigned* to, unsigned d) { append<<<1, 1, 0, s>>>(to, d); },
                           digits, digit);
      recorder.submit();
      return recorder.stats().task_captures;
    };
    for (unsigned digit = 0; digit <= 128; ++digit) step(digit);
    CHECK(step(1) == 129);
    CHECK(step(0) == 130);
  }
  recorder.submit();
  stream.sync();
  CHECK(eventually([&] { return watch.expired(); }));
}

TEST_CASE("a task that fails at once records nothing, and one that fails at submit drops the step", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  Recorder recorder{stream, always};
  recorder.launch({}, append, digits, 1U);
  check_refused(Errc::capture, {"capture failed"}, [&] {
    recorder.stream_task([block = 4096](cudaStream_t s, unsigned* to) { append<<<1, block, 0, s>>>(to, 9); },
                         digits);
  });
  static_cast<void>(cudaGetLastError());
  const Param<unsigned> times{1};
  recorder.stream_task(append_often, digits, times);
  times.set(2);
  CHECK(digits_after(Route::rebuilt, recorder, stream, digits) == 11);

  recorder.launch({}, append, digits, 1U);
  recorder.stream_task([](cudaStream_t s, unsigned* to) { append<<<1, 4096, 0, s>>>(to, 9); }, digits);
  check_refused(Errc::capture, {"task node #1", "capture failed"}, [&] { recorder.submit(); });
  static_cast<void>(cudaGetLastError());
  CHECK(digits.to_vector(stream)[0] == 0);
}

TEST_CASE("a task, and a call of a direct step, take a Param as it is at the call", "[gpu]") {
  const Stream stream{place()};
  const Words digits = filled(1, 0U);
  const Param<unsigned> digit{1};
  const GraphDef graph;
  graph.repeat(1).body().for_each(1, Append{}, digits, digit);
  const auto check = [&](const RecorderOptions& options, unsigned expected, const auto& calls) {
    Recorder recorder{stream, options};
    digits.assign({0U});
    digit.set(1);
    calls(recorder);
    digit.set(2);
    calls(recorder);
    digit.set(3);
    recorder.submit();
    CHECK(digits.to_vector(stream)[0] == expected);
  };
  const auto with_captures = [extra = digits.size() - 1](cudaStream_t s, unsigned* to, unsigned times) {
    append_often(s, to, times + extra);
  };
  const auto nothing = [](cudaStream_t) {};
  check({}, 122, [&](Recorder& recorder) { recorder.stream_task(with_captures, digits, digit); });
  const auto sets_it = [&](cudaStream_t s, unsigned* to, unsigned times) {
    append_often(s, to, times);
    digit.set(2);
  };
  check({}, 122, [&](Recorder& recorder) { recorder.stream_task(sets_it, digits, digit); });
  const RecorderOptions direct{.direct_steps = 2, .graphs = Graphs::always};
  check(direct, 122, [&](Recorder& recorder) { recorder.stream_task(append_often, digits, digit); });
  check(direct, 1122, [&](Recorder& recorder) {
    for (int i = 0; i < 2; ++i) recorder.launch({}, append, digits, digit);
    recorder.capture(nothing);
  });
  check(direct, 1122, [&](Recorder& recorder) {
    for (int i = 0; i < 2; ++i) recorder.embed(graph);
    recorder.capture(nothing);
  });
}

TEST_CASE("steps with many other kernels or tasks get an exec of their own when they come back", "[gpu]") {
  const Stream stream{place()};
  const Words cells = filled(20, 0U);
  Recorder recorder{stream, {.cache_size = 1, .graphs = Graphs::always}};
  using enum Route;
  for (const auto& [digit, route] : {std::pair{1U, rebuilt},
                                     {2U, patched},
                                     {1U, rebuilt},
                                     {2U, cached},
                                     {3U, patched},
                                     {1U, cached},
                                     {2U, patched}}) {
    for (std::size_t i = 0; i < cells.size(); ++i)
      recorder.stream_task([](cudaStream_t s, unsigned* to, unsigned d) { append<<<1, 1, 0, s>>>(to, d); },
                           cells.slice(i, 1), digit);
    CHECK(digits_after(route, recorder, stream, cells) == digit);
  }
  CHECK(recorder.stats().task_captures == 60);
}

TEST_CASE("a task may copy from an argument, and none is kept alive after its last step", "[gpu]") {
  const Stream stream{place()};
  const Words out = filled(64, 0U);
  Recorder recorder{stream, always};
  const auto upload = [](cudaStream_t s, unsigned* to, const std::vector<unsigned>& values) {
    return cudaMemcpyAsync(to, values.data(), values.size() * sizeof *to, cudaMemcpyDefault, s);
  };
  auto shared = std::make_shared<int>();
  const std::weak_ptr<int> watch = shared;
  for (unsigned t = 0; t < 6; ++t) {
    recorder.stream_task({.pageable_sources = true}, upload, out, std::vector(out.size(), t));
    recorder.stream_task(
        {.remember = true},
        [](cudaStream_t s, unsigned* to, const std::shared_ptr<int>&, unsigned digit) {
          append<<<1, 1, 0, s>>>(to, digit);
        },
        out, shared, t % 2);
    recorder.submit();
    CHECK(out.to_vector(stream)[0] == 10 * t + t % 2);
  }
  CHECK(recorder.stats().task_captures == 6 + 2);
  shared.reset();
  CHECK(eventually([&] {
    recorder.submit();
    return watch.expired();
  }));

  unsigned* left = nullptr;
  recorder.stream_task(
      {.remember = true},
      [](cudaStream_t s, unsigned** word) { return cudaMallocAsync(word, sizeof **word, s); }, &left);
  check_refused(Errc::unsupported, {"leaves memory allocated", "capture"}, [&] { recorder.submit(); });
}

TEST_CASE("an exec remembers the captures of a task that asks for it", "[gpu]") {
  const Words digits = filled(1, 0U);
  const auto [remember, calls] =
      GENERATE(std::pair{Remember{}, 7}, std::pair{Remember{2}, 4}, std::pair{Remember{true}, 3});
  const GraphDef g;
  const TaskNode task = g.stream_task({.remember = remember}, append_often, digits, 1U);
  GraphExec exec{place()};
  task_calls = 0;
  for (const unsigned times : {1, 3, 1, 3, 2, 1, 2}) {
    task.set_arg(1, times);
    exec.update(g);
    digits.assign({0U});
    run(exec);
    CHECK(first_of(digits) == repeated[times]);
  }
  CHECK(task_calls == calls);
  task.invalidate();
  exec.update(g);
  CHECK(task_calls == calls + 1);
}

}  // namespace cudag::test::steps
