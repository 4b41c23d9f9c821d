#include <cstdlib>

#include "cuda/raw.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

constexpr ExecOptions checked_exec{.checked = true};

struct Target {
  int value;
  int* out;
};
__global__ void put_through(Target target) { *target.out = target.value; }

int* allocate_word() {
  int* word = nullptr;
  REQUIRE(cudaMalloc(&word, sizeof *word) == cudaSuccess);
  return word;
}

}  // namespace

TEST_CASE("a launch with a graph runs its latest edit, and reports the update") {
  const auto sum = filled(1, 0U);
  const GraphDef g;
  const KernelNode node = g.for_each(1, Add{}, sum, 1);
  GraphExec exec{place()};
  CHECK(step(exec, g).route == Route::rebuilt);
  node.set_arg(1, 10);
  CHECK(step(exec, g).route == Route::patched);
  CHECK(step(exec, g).route == Route::unchanged);
  CHECK(first_of(sum) == 21);
}

TEST_CASE("checked mode refuses a missing edge, also when the environment asks for it") {
  const auto sum = filled(1, 0U);
  const GraphDef g;
  const Node first = g.for_each(1, Add{}, sum, 1).named("first");
  const Node second = g.for_each(1, Add{}, sum, 2).named("second");
  GraphExec by_option{place(), {.refuse_hazards = false, .checked = true}};
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment.
  setenv("CUDAG_CHECK", "1", 1);
  GraphExec by_environment{place(), {.refuse_hazards = false}};
  setenv("CUDAG_CHECK", "0", 1);
  CHECK_NOTHROW(g.instantiate(place(), {.refuse_hazards = false}));
  unsetenv("CUDAG_CHECK");
  // NOLINTEND(concurrency-mt-unsafe)
  for (GraphExec* exec : {&by_option, &by_environment})
    check_refused(Errc::bad_argument, {"\"first\"", "\"second\"", "edge"}, [&] { exec->update(g); });
  first >> second;
  step(by_option, g);
  CHECK(first_of(sum) == 3);
}

TEST_CASE("checked mode finds a call in either default stream", "[gpu]") {
  cudaStream_t forgotten = GENERATE(cudaStreamLegacy, cudaStreamPerThread);
  const auto x = filled(1, 0);
  const auto work = [](cudaStream_t s, int* out, cudaStream_t other) {
    put<<<1, 1, 0, s>>>(out, 1);
    put<<<1, 1, 0, other>>>(out, 2);
  };
  const GraphDef g;
  check_refused(Errc::capture, {"default stream"}, [&] { g.capture({.checked = true}, work, x, forgotten); });
  check_refused(Errc::capture, {"default stream"},
                [&] { g.capture({.stream = Stream{place()}, .checked = true}, work, x, forgotten); });
  g.stream_task(work, x, forgotten).named("task");
  check_refused(Errc::capture, {"\"task\"", "default stream"},
                [&] { (void)g.instantiate(place(), checked_exec); });
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
  CHECK(cudaGetLastError() == cudaSuccess);
  CHECK(first_of(x) == 0);
}

TEST_CASE("checked mode finds a branch on a Param, and arithmetic that leaves no sign", "[gpu]") {
  const auto x = filled(2, 0);
  const Param<int> n{0};
  const GraphDef g;
  int calls = 0;
  const auto capture = [&](const auto& more) {
    g.capture(
        {.checked = true},
        [&](cudaStream_t s, int v) {
          ++calls;
          put<<<1, 1, 0, s>>>(x.data(), v);
          more(s, v);
        },
        passed_on(n));
  };
  check_refused(Errc::capture, {"branches", "put<int>", "one too many"}, [&] {
    capture([&](cudaStream_t s, int v) {
      if (v > 0) put<<<1, 1, 0, s>>>(x.data() + 1, 9);
    });
  });
  check_refused(Errc::capture, {"argument 1", "put<int>"}, [&] {
    capture([&](cudaStream_t s, int v) { put<<<1, 1, 0, s>>>(x.data() + 1, std::min(v, 5)); });
  });
  CHECK(g.size() == 0);

  calls = 0;
  capture([&](cudaStream_t s, int v) { put<<<1, 1, 0, s>>>(x.data() + 1, v); });
  CHECK(calls == 2);
  n.set(4);
  run(g);
  CHECK(x.to_vector() == std::vector{4, 4});
}

TEST_CASE("checked mode takes a pointer that was set anew, however it reaches its kernel", "[gpu]") {
  int* word = allocate_word();
  const Param<int*> to{word};
  const auto queue = [](cudaStream_t s, int* p) { put<<<1, 1, 0, s>>>(p, 1); };
  const GraphDef g;
  const TaskNode task = g.stream_task(queue, word);
  task >> g.stream_task(queue, to) >> g.launch({}, put<int>, pack([](int* p) { return p; }, to), 2);
  GraphExec exec = g.instantiate(place(), checked_exec);
  run(exec);
  cudaFree(word);
  word = allocate_word();
  to.set(word);
  task.set_arg(0, word);
  step(exec, g);
  int value = 0;
  cudaMemcpy(&value, word, sizeof value, cudaMemcpyDeviceToHost);
  CHECK(value == 2);
  cudaFree(word);
}

TEST_CASE("checked mode refuses to launch with a raw pointer to freed memory", "[gpu]") {
  int* word = allocate_word();
  const Stream stream{place()};
  const GraphDef g;
  const KernelNode node = g.launch({}, put<int>, word, 1).named("writer");
  GraphExec exec = g.instantiate(place(), checked_exec);
  run(exec);
  cudaFree(word);
  const auto check_stale = [&] {
    check_refused(Errc::bad_argument, {"\"writer\"", "argument 0", "freed"}, [&] { exec.launch(g, stream); });
  };
  check_stale();
  check_refused(Errc::bad_argument, {"\"writer\"", "not allocated"},
                [&] { g.instantiate(place(), checked_exec).launch(stream); });

  // The driver gives out the same address again, as a rule.
  word = allocate_word();
  node.set_arg(1, 2);
  check_stale();
  node.set_arg(0, word);
  step(exec, g);
  node.set_kernel(put_through, Target{3, word});
  step(exec, g);
  cudaFree(word);
  check_stale();

  const Param<int*> shared{allocate_word()};
  node.set_kernel(put<int>, shared, 4);
  step(exec, g);
  cudaFree(shared.get());
  check_stale();
  shared.set(allocate_word());
  step(exec, g);
  cudaFree(shared.get());
  node.set_enabled(false);
  step(exec, g);
}
