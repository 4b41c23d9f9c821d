#include <algorithm>
#include <cmath>
#include <random>
#include <utility>

#include "cuda/raw.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

template <class Value>
void queue_put(cudaStream_t stream, Value* out, Value value) {
  put<<<1, 1, 0, stream>>>(out, value);
}

struct Job {
  int* out;
  int count;
  int amount;
};
__global__ void do_job(Job job) { job.out[threadIdx.x] = job.count * 100 + job.amount; }
__global__ void look_up(int* out, int* const* table) { *out = *table[0]; }
__global__ void fetch(int* out, const int* from, int index) { *out = from[index]; }

struct Motion {
  double time;
  double pull;
};

struct Block {
  int* out;
  int* scratch;
  int amount;
};
__global__ void through_scratch(Block block) { *block.out = *block.scratch = block.amount; }

/// Checks that `misuse(stream, value)` is refused beside a kernel that takes the `Param` whole.
template <class Value, class Misuse>
void check_misuse(Value value, const Misuse& misuse) {
  const auto out = filled(1, value);
  const GraphDef g;
  check_refused(Errc::capture, {"Param", "stream_task"}, [&] {
    g.capture(
        [&](cudaStream_t stream, Value given) {
          queue_put(stream, out.data(), given);
          misuse(stream, given);
        },
        passed_on(Param{value}));
  });
  CHECK(g.size() == 0);
}

}  // namespace

TEST_CASE("a capture takes a Param or a Pack that is no pointer only inside passed_on") {
  const auto takes = []<class Arg>(const Arg& argument) {
    return requires(const GraphDef& g, void (*fn)(cudaStream_t, detail::Resolved<Arg>)) {
      g.capture(fn, argument);
    };
  };
  const Param<int> n{1};
  CHECK_FALSE(takes(n));
  CHECK_FALSE(takes(n * 2.0));
  CHECK_FALSE(takes(Param{Motion{}}));
  CHECK(takes(passed_on(n)));
  CHECK(takes(Param<int*>{nullptr}));
  CHECK(takes(Param{Buffer<int>{}}));
  check_refused(Errc::capture, {"argument 1", "stream_task", "passed_on"}, [&] {
    GraphDef{}.capture([](cudaStream_t, int, Job) {}, passed_on(n),
                       pack([](int v) { return Job{nullptr, v, 0}; }, n));
  });
}

TEST_CASE("a function that does not repeat its work cannot be captured with passed_on", "[gpu]") {
  const auto out = filled(1, 0);
  int calls = 0;
  check_misuse(2.F, [&](cudaStream_t s, float) {
    if (calls++ == 0) queue_put(s, out.data(), 5);
  });
  check_misuse(2.F, [&](cudaStream_t s, float) { queue_put(s, out.data(), ++calls); });
}

TEST_CASE("random values that are passed on arrive as they do in a direct call", "[gpu]") {
  struct Mixed {
    float real;
    int whole;
    double wide;
    long large;
    bool operator==(const Mixed&) const = default;
  };
  const auto queue = [](cudaStream_t s, Mixed* to, float real, int whole, double wide, long large) {
    queue_put(s, &to[0].real, real);
    queue_put(s, &to[0].whole, whole);
    queue_put(s, &to[0].wide, wide);
    queue_put(s, &to[0].large, large);
    queue_put(s, reinterpret_cast<Motion*>(&to[1].wide), Motion{wide, 0});
  };
  std::mt19937 random{GENERATE(range(1U, 21U))};
  const auto any = [&] { return static_cast<int>(random() % 2'000'001) - 1'000'000; };
  const auto got = filled(2, Mixed{});
  const auto wanted = filled(2, Mixed{});
  const Param<float> real{static_cast<float>(any()) / 64};
  const Param<int> whole{any()};
  const Param<double> wide{any() / 7.0};
  const GraphDef g;
  g.capture(queue, got, passed_on(real), passed_on(whole), passed_on(wide), passed_on(whole * 1'000'000L));
  GraphExec exec{place()};
  const Stream stream{place()};
  for (int round = 0; round < 4; ++round) {
    exec.launch(g, stream);
    queue(stream.native_handle(), wanted.data(), real.get(), whole.get(), wide.get(),
          whole.get() * 1'000'000L);
    CHECK((got.to_vector(stream) == wanted.to_vector(stream)));
    real.set(static_cast<float>(any()) / 64);
    whole.set(any());
    wide.set(any() / 7.0);
  }
}

TEST_CASE("packs and conversions of a Param follow it through a capture", "[gpu]") {
  const auto ints = filled(3, 0);
  const auto wide = filled(1, 0L);
  const auto real = filled(1, 0.0);
  const Param<int> n{20};
  const Param<float> rate{2};
  const std::vector<int> table{1, 2, 3};
  const GraphDef g;
  g.capture(queue_put<int>, ints.slice(0, 1), passed_on(pack([](int v) { return 2 * v; }, n)));
  g.capture(queue_put<int>, ints.slice(1, 1), passed_on(pack([](int v) { return std::max(v, 16); }, n)));
  g.capture(queue_put<int>, ints.slice(2, 1),
            passed_on(pack([&](int v) { return table.at(v > 0 ? v / 10 : 0); }, n)));
  g.capture(queue_put<long>, wide, passed_on(n));
  g.capture(queue_put<double>, real, passed_on(rate));
  GraphExec exec{place()};
  step(exec, g);
  CHECK(ints.to_vector() == std::vector{40, 20, 3});
  n.set(-3);
  rate.set(0.25F);
  CHECK(step(exec, g).route == Route::patched);
  CHECK(ints.to_vector() == std::vector{-6, 16, 1});
  CHECK(first_of(wide) == -3);
  CHECK(first_of(real) == 0.25);
}

TEST_CASE("captured code may take apart the struct of a pack", "[gpu]") {
  const auto first = filled(2, 0);
  const auto second = filled(2, 0);
  const Param<Buffer<int>> out{first};
  const Param<int> amount{4};
  const auto job = pack([](int* to, int v) { return Job{to, v < 50 ? 2 : 1, 2 * v}; }, out, amount);
  const GraphDef g;
  GraphExec exec{place()};
  SECTION("whole") {
    g.capture([](cudaStream_t s, Job given) { do_job<<<1, 2, 0, s>>>(given); }, passed_on(job));
    step(exec, g);
    CHECK(first.to_vector() == std::vector{208, 208});
    out.set(second);
    amount.set(49);
    step(exec, g);
    CHECK(second.to_vector() == std::vector{298, 298});
  }
  SECTION("by members") {
    g.capture(
        [](cudaStream_t s, Job given) {
          cudaMemsetAsync(given.out, 0xff, given.count * sizeof(int), s);
          queue_put(s, given.out + 1, given.amount);
        },
        passed_on(job));
    out.set(second);
    amount.set(-7);
    step(exec, g);
    CHECK(second.to_vector() == std::vector{-1, -14});
  }
  amount.set(50);
  check_refused(Errc::bad_argument, {"byte 8", "constant"}, [&] { exec.update(g); });
}

TEST_CASE("a capture gives the function of a pack only values that it can take", "[gpu]") {
  const auto out = filled(2, 0);
  const auto real = filled(1, 0.0);
  const std::array shape{3, 4};
  const Param<double> time{0.5};
  const auto queue = [](cudaStream_t s, Job given) { do_job<<<1, 1, 0, s>>>(given); };
  const GraphDef g;
  g.capture(queue, passed_on(pack([&](int n) { return Job{out.data(), n, 100 / (n - 1)}; }, Param{3})));
  g.capture(queue, passed_on(pack([&](std::span<const int> v) { return Job{out.data() + 1, v[0], v[1]}; },
                                  Param<std::span<const int>>{shape})));
  g.capture([&](cudaStream_t s, Motion given) { queue_put(s, real.data(), given.time); },
            passed_on(pack([](double t) { return Motion{t, 9.8}; }, time)));
  time.set(0.1);
  run(g);
  CHECK(out.to_vector() == std::vector{350, 304});
  CHECK(first_of(real) == 0.1);
}

TEST_CASE("a float that captured code takes through a double follows its Param", "[gpu]") {
  const auto out = filled(1, 0.F);
  const Param<float> rate{2};
  const GraphDef g;
  g.capture(
      [&](cudaStream_t s, float v) {
        const volatile double wide = v;
        queue_put(s, out.data(), static_cast<float>(wide));
      },
      passed_on(rate));
  rate.set(-0.3F);
  run(g);
  CHECK(first_of(out) == -0.3F);
}

TEST_CASE("an enum widens with its sign, and an int that a struct may have widened keeps its sign", "[gpu]") {
  enum class Way : int { back = -2 };  // NOLINT(performance-enum-size): a narrower Param is refused.
  const auto wide = filled(1, 0L);
  const auto pair = filled(1, int2{});
  const Param<int> shift{1};
  const GraphDef g;
  g.capture([&](cudaStream_t s, Way v) { queue_put(s, wide.data(), static_cast<long>(v)); },
            passed_on(Param{Way::back}));
  g.capture([&](cudaStream_t s, int v) { queue_put(s, pair.data(), int2{v, 0}); }, passed_on(shift));
  shift.set(3);
  run(g);
  CHECK(first_of(wide) == -2);
  CHECK(first_of(pair).x == 3);
  CHECK(first_of(pair).y == 0);
  shift.set(-1);
  check_refused(Errc::bad_argument, {"widened", "sign"}, [&] { run(g); });
}

TEST_CASE("an offset from a Param is refused, and one from a Param that is null is kept", "[gpu]") {
  const auto words = filled(1, 0);
  const auto seen = filled(1, static_cast<int*>(nullptr));
  const GraphDef g;
  const auto at_row = [&](cudaStream_t s, int* base, int row) {
    queue_put(s, base, row);
    queue_put(s, seen.data(), base + std::ptrdiff_t{row} * 128);
  };
  check_refused(Errc::capture, {"computes"}, [&] { g.capture(at_row, words, passed_on(Param{0})); });
  check_refused(Errc::capture, {"computes"}, [&] { g.capture(at_row, words.data(), passed_on(Param{0})); });
  const Param<int*> base{nullptr};
  g.capture([&](cudaStream_t s, int* p) { queue_put(s, seen.data(), p + (1 << 22)); }, base);
  base.set(words.data());
  run(g);
  CHECK(first_of(seen) - words.data() == 1 << 22);
}

TEST_CASE("the placeholder of one capture is a plain constant in the next", "[gpu]") {
  const auto out = filled(2, 0);
  const Param<int> n{5};
  int seen = 0;
  GraphDef{}.capture([&](cudaStream_t s, int v) { queue_put(s, out.data(), seen = v); }, passed_on(n));
  const GraphDef g;
  const int constant = seen;
  g.capture(
      [&](cudaStream_t s, int v) {
        queue_put(s, out.data(), v);
        do_job<<<1, 1, 0, s>>>({out.data() + 1, 0, constant});
      },
      passed_on(n));
  run(g);
  CHECK(out.to_vector() == std::vector{5, constant});
}

TEST_CASE("what captured code computes from a placeholder is refused", "[gpu]") {
  const auto sink = filled(4, 0.0);
  const auto pass = [&]<class Value>(cudaStream_t s, Value value) {
    queue_put(s, reinterpret_cast<Value*>(sink.data()), value);
  };
  check_misuse(2.F, [&](cudaStream_t s, float v) { pass(s, v / 2); });
  check_misuse(2.F, [&](cudaStream_t s, float v) { pass(s, -v); });
  check_misuse(2.F, [&](cudaStream_t s, float v) { pass(s, double{v}); });
  check_misuse(2.0, [&](cudaStream_t s, double v) { pass(s, v * v + 1); });
  check_misuse(2.0, [&](cudaStream_t s, double v) { pass(s, static_cast<float>(v)); });
  check_misuse(10, [&](cudaStream_t s, int v) { pass(s, v - 1); });
  check_misuse(10, [&](cudaStream_t s, int v) { pass(s, v / 2); });
  check_misuse(10, [&](cudaStream_t s, int v) { pass(s, v * sizeof(float)); });
  check_misuse(10, [&](cudaStream_t s, int v) { pass(s, 1.0F / static_cast<float>(v)); });
  check_misuse(10, [&](cudaStream_t s, int v) { pass(s, Job{nullptr, v + 1, 0}); });
  check_misuse(2.F, [&](cudaStream_t s, float v) { pass(s, std::fabs(v)); });
  check_misuse(-2.0, [&](cudaStream_t s, double v) { pass(s, std::fabs(v)); });
  check_misuse(3, [&](cudaStream_t s, int v) { pass(s, v > 100 ? 1 : 0); });
  check_misuse(.5F, [&](cudaStream_t s, float v) { pass(s, v * (1 - v)); });
  check_misuse(.5F, [&](cudaStream_t s, float v) { pass(s, std::tanh(v)); });
  check_misuse(-.5F, [&](cudaStream_t s, float v) { pass(s, std::fmin(v, 1.F)); });
  check_misuse(.5F, [&](cudaStream_t s, float v) { pass(s, std::fmax(v, 0.F)); });
  check_misuse(Motion{0.5, 1}, [&](cudaStream_t s, Motion v) { pass(s, v.time * 0.1); });
  check_misuse(10U, [&](cudaStream_t s, unsigned v) { pass(s, v * 5); });
  check_misuse(10, [&](cudaStream_t s, int v) { pass(s, v / 5); });
  check_misuse(10, [&](cudaStream_t s, int v) { pass(s, v * sizeof(float) * 300); });
  check_misuse(10, [&](cudaStream_t s, int v) { put<<<(v + 383) / 384, 128, 0, s>>>(sink.data(), 1.0); });
  check_misuse(10UL, [&](cudaStream_t s, unsigned long v) { pass(s, v - 1); });
  check_misuse(10UL, [&](cudaStream_t s, unsigned long v) { pass(s, static_cast<int>(v)); });
  check_misuse(10, [&](cudaStream_t s, int v) { put<<<(v + 255) / 256, 1, 0, s>>>(sink.data(), 1.0); });
  check_misuse(10, [&](cudaStream_t s, int v) { put<<<(v + 95) / 96, 96, 0, s>>>(sink.data(), 1.0); });
}

TEST_CASE("an integer that captured code widens is right, or refused once its sign changes", "[gpu]") {
  const int start = GENERATE(-1, 1);
  const auto out = filled(1, 0L);
  const Param<int> n{start};
  const GraphDef g;
  g.capture([](cudaStream_t s, long* to, int v) { queue_put<long>(s, to, v); }, out, passed_on(n));
  GraphExec exec{place()};
  n.set(7 * start);
  step(exec, g);
  CHECK(first_of(out) == 7 * start);
  n.set(-start);
  check_refused(Errc::bad_argument, {"widened", "sign"}, [&] { exec.update(g); });
}

TEST_CASE("a Param that is a pointer serves in captured fills, copies and kernels", "[gpu]") {
  const auto first = filled(3, 0);
  const auto second = filled(3, 0);
  const Param<int*> to{first.data()};
  const GraphDef g;
  g.capture(
      [](cudaStream_t s, int* p) {
        cudaMemsetAsync(p, 0xff, sizeof(int), s);
        queue_put(s, p + 1, 5);
        cudaMemcpyAsync(p + 2, p + 1, sizeof(int), cudaMemcpyDeviceToDevice, s);
      },
      to);
  GraphExec exec{place()};
  step(exec, g);
  to.set(second.data());
  CHECK(step(exec, g).route == Route::patched);
  CHECK(first.to_vector() == std::vector{-1, 5, 5});
  CHECK(second.to_vector() == std::vector{-1, 5, 5});
}

TEST_CASE("an address that a capture cannot relocate is refused", "[gpu]") {
  const auto out = filled(1, 0);
  const Buffer<int*> staged{Host{}, {nullptr}};
  const Buffer<int*> table{place(), 1};
  const GraphDef g;
  check_refused(Errc::capture, {"Param", "argument 1"}, [&] {
    g.capture([](cudaStream_t s, int* to, int*) { queue_put(s, to, 1); }, out, Param<Buffer<int>>{out});
  });
  const auto with_scratch = [&](const auto& use) {
    g.capture([&](cudaStream_t s) {
      int* scratch = nullptr;
      cudaMallocAsync(&scratch, sizeof *scratch, s);
      use(s, scratch);
      cudaFreeAsync(scratch, s);
    });
  };
  check_refused(Errc::capture, {"host memory", "allocate before"}, [&] {
    with_scratch([&](cudaStream_t s, int* scratch) {
      *staged.data() = scratch;
      cudaMemcpyAsync(table.data(), staged.data(), sizeof scratch, cudaMemcpyHostToDevice, s);
      look_up<<<1, 1, 0, s>>>(out.data(), table.data());
    });
  });
  check_refused(Errc::capture, {"argument 1", "just outside"}, [&] {
    with_scratch(
        [&](cudaStream_t s, const int* scratch) { fetch<<<1, 1, 0, s>>>(out.data(), scratch + 5, -5); });
  });
  CHECK(g.size() == 0);
}

TEST_CASE("memory that captured code left allocated is reached through its node", "[gpu]") {
  const auto out = filled(1, 0);
  const GraphDef g;
  int* result = nullptr;
  const Flow made = g.capture([&](cudaStream_t s) {
    cudaMallocAsync(&result, sizeof *result, s);
    queue_put(s, result, 42);
  });
  const auto allocation = made.heads().front().as<AllocNode>();
  CHECK(allocation.captured_address() == reinterpret_cast<std::byte*>(result));
  const KernelNode reader = g.launch({}, fetch, out, result, 0).named("reader");
  made >> reader;
  GraphExec exec{place()};
  const auto check_raw_refused = [&] {
    check_refused(Errc::bad_argument, {"\"reader\"", "argument 1", "AllocNode::buffer"},
                  [&] { exec.update(g); });
  };
  check_raw_refused();
  reader.set_arg(1, allocation.buffer<int>());
  step(exec, g);
  CHECK(first_of(out) == 42);
  reader.set_arg(1, result);
  check_raw_refused();
}

TEST_CASE("the bytes of an argument keep its scratch and its Param when they are set again", "[gpu]") {
  const auto first = filled(1, 0);
  const auto second = filled(1, 0);
  const Param<int> amount{7};
  const GraphDef g;
  const Flow flow = g.capture(
      [&](cudaStream_t s, int v) {
        Block block{first.data(), nullptr, v};
        cudaMallocAsync(&block.scratch, sizeof(int), s);
        through_scratch<<<1, 1, 0, s>>>(block);
        cudaFreeAsync(block.scratch, s);
      },
      passed_on(amount));
  const auto node = flow.nodes()[1].as<KernelNode>();
  std::vector<std::byte> bytes = node.arg_bytes(0);
  int* const elsewhere = second.data();
  std::memcpy(bytes.data(), &elsewhere, sizeof elsewhere);
  node.set_arg_bytes(0, bytes);
  amount.set(8);
  run(g);
  CHECK(first_of(first) == 0);
  CHECK(first_of(second) == 8);
}
