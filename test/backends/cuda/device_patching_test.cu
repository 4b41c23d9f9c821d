#include <cuda_runtime.h>

#include <algorithm>
#include <random>

#include "support/functors.hpp"
#include "support/kernels.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct ManyWords {
  static constexpr unsigned count = 997;

  __host__ __device__ unsigned folded(unsigned sum) const {
    for (const unsigned word : words) sum = sum * 31 + word;
    return sum;
  }

  unsigned words[count];
};

__global__ void fold_words(const __grid_constant__ ManyWords block, unsigned more, unsigned* out) {
  if (threadIdx.x == 0) *out = block.folded(*out + more);
}

__global__ void add_slowly(unsigned* sum) {
  dawdle(2'000'000);
  ++*sum;
}

}  // namespace

TEST_CASE("device patching sends values without per-node calls, in order on any stream", "[gpu]") {
  constexpr unsigned n = 300;
  const auto out = filled(n, 0U);
  const Param<unsigned> amount{0};
  const GraphDef g;
  std::vector<KernelNode> nodes;
  for (unsigned i = 0; i < n; ++i) nodes.push_back(g.for_each(1, Add{}, out.slice(i, 1), amount));
  const std::array<Stream, 2> streams{Stream{place()}, Stream{place()}};
  GraphExec exec = g.instantiate(place(), {.device_patching = true});
  std::vector<unsigned> expected(n, 0);
  const auto launch = [&](unsigned step) {
    exec.launch(streams[step % 2]);
    for (unsigned i = 0; i < n; ++i) expected[i] += nodes[i].enabled() ? nodes[i].arg<unsigned>(1) : 0;
  };

  for (unsigned step = 1; step <= 200; ++step) {
    amount.set(step);
    if (step % 3 == 0) nodes[step].set_arg(1, 1000 + step);
    const UpdateReport report = exec.update(g);
    REQUIRE(report.route == Route::patched);
    REQUIRE(report.driver_calls == 0);
    if (step % 7 == 0) nodes[step + 1].set_config({.block = 32});
    if (step % 5 == 0) nodes[step % 20].set_enabled(!nodes[step % 20].enabled());
    if (step % 50 == 0) g.join();
    if (step % 4 == 0) amount.set(step + 500);
    exec.update(g);
    launch(step);
    if (step % 10 == 0) launch(step + 1);
  }
  for (const Stream& stream : streams) stream.sync();
  CHECK(out.to_vector() == expected);
}

TEST_CASE("no patch kernel follows the upload of an exec that the device can launch", "[gpu]") {
  const bool device_launch = GENERATE(false, true);
  const auto out = filled(1, 0U);
  const GraphDef g;
  const KernelNode node = g.launch({}, store, out, 1);
  GraphExec exec = g.instantiate(place(), {.device_patching = true, .device_launch = device_launch});
  unsigned long long flags = 0;
  REQUIRE(cudaGraphExecGetFlags(exec.native_handle(), &flags) == cudaSuccess);
  CHECK(((flags & cudaGraphInstantiateFlagDeviceLaunch) != 0) == device_launch);
  node.set_arg(1, 2);
  CHECK(exec.update(g).driver_calls == (device_launch ? 1 : 0));
  run(exec);
  CHECK(first_of(out) == 2);
}

TEST_CASE("execs with device-updatable nodes do not pile up while the device is busy", "[gpu]") {
  const Stream stream{place()};
  const Buffer<unsigned> sum{Host{}, {0U}};
  std::vector<std::weak_ptr<const void>> owners;
  std::ptrdiff_t most_alive = 0;
  for (int step = 0; step < 400; ++step) {
    const auto owner = std::make_shared<int>();
    owners.emplace_back(owner);
    const GraphDef g;
    g.launch({}, add_slowly, Buffer<unsigned>::borrow(sum.data(), 1, owner));
    g.instantiate(place(), {.device_patching = true}).launch(stream);
    // Those of the launches that have not ended are still needed.
    const auto ended = static_cast<std::ptrdiff_t>(std::atomic_ref{*sum.data()}.load());
    most_alive = std::max(most_alive, std::count_if(owners.begin(), owners.begin() + ended,
                                                    [](const auto& watched) { return !watched.expired(); }));
  }
  CHECK(sum.to_vector(stream)[0] == 400);
  CHECK(most_alive < 100);
}

TEST_CASE("device patching keeps large arguments right, whichever of their bytes change and by which way",
          "[gpu]") {
  constexpr unsigned n = 12;
  const auto out = filled(n, 0U);
  const Param<unsigned> shared{0};
  std::vector<ManyWords> blocks(n);
  const GraphDef g;
  std::vector<KernelNode> nodes;
  for (unsigned i = 0; i < n; ++i)
    nodes.push_back(g.launch({}, fold_words, blocks[i], shared, out.slice(i, 1)));
  GraphExec exec = g.instantiate(place(), {.device_patching = true});
  const Stream stream{place()};
  std::vector<unsigned> expected(n, 0);
  std::mt19937 random{4};
  for (int step = 0; step < 400; ++step) {
    // Values come back, so that a stale record of what was sent would show.
    if (random() % 2 == 0) shared.set(random() % 2);
    for (unsigned edits = random() % 4; edits > 0; --edits) {
      const unsigned i = random() % n;
      unsigned* words = blocks[i].words;
      const unsigned way = random() % 8;
      if (way < 3) words[random() % ManyWords::count] ^= 1;
      if (way == 3) words[ManyWords::count - 1] ^= 1;
      if (way == 4) std::generate_n(words, ManyWords::count, std::ref(random));
      nodes[i].set_arg(0, blocks[i]);
      if (way == 5) nodes[i].set_config({.block = 1 + random() % 2});
      if (way == 6) nodes[i].set_enabled(!nodes[i].enabled() || random() % 2 == 0);
      if (way == 7) random() % 4 == 0 ? nodes[i].set_arg(1, step % 2U) : nodes[i].set_arg(1, shared);
    }
    exec.update(g);
    if (random() % 4 == 0) continue;
    exec.launch(stream);
    for (unsigned i = 0; i < n; ++i) {
      if (nodes[i].enabled()) expected[i] = blocks[i].folded(expected[i] + nodes[i].arg<unsigned>(1));
    }
  }
  stream.sync();
  CHECK(out.to_vector() == expected);
}
