#include <cooperative_groups.h>

#include "cuda/raw.hpp"
#include "support/kernels.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__global__ void add_together(unsigned* sum, unsigned amount) {
  cooperative_groups::this_grid().sync();
  if (blockIdx.x + threadIdx.x == 0) *sum += amount;
}

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
#define IN_PAIRS __cluster_dims__(2, 1, 1)
#else
#define IN_PAIRS
#endif
__global__ void IN_PAIRS count_blocks(unsigned* count) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
  atomicAdd(count, 1);
}

__global__ void take(long long cycles) { dawdle(cycles); }

/// Waits until somebody raises `flag`, for about two seconds at most, and notes whether they did.
struct AwaitFlag {
  __host__ __device__ void operator()(std::size_t /*i*/, const volatile unsigned* flag,
                                      unsigned* seen) const {
    for (int tries = 0; tries < 40'000 && *flag == 0; ++tries) dawdle(100'000);
    *seen = *flag;
  }
};

std::size_t native_edge_count(const GraphExec& exec) {
  std::size_t count = 0;
#if CUDART_VERSION >= 13000
  REQUIRE(cudaGraphGetEdges(exec.native_graph(), nullptr, nullptr, nullptr, &count) == cudaSuccess);
#else
  REQUIRE(cudaGraphGetEdges(exec.native_graph(), nullptr, nullptr, &count) == cudaSuccess);
#endif
  return count;
}

}  // namespace

TEST_CASE("a node that was set and then launched disabled comes back with what was set", "[gpu]") {
  const auto values = Buffer<unsigned>{place(), {1U, 2U}};
  for (int round = 0; round < 20; ++round) {
    const auto out = filled(3, 0U);
    const GraphDef g;
    const KernelNode kernel = g.launch({}, put<unsigned>, out.slice(0, 1), 1U);
    const CopyNode copy = g.copy(out.slice(1, 1), values.slice(0, 1));
    kernel >> copy >> g.launch({}, put<unsigned>, out.slice(2, 1), 3U);
    GraphExec exec{place(), {.device_patching = round % 2 == 1}};
    step(exec, g);
    kernel.set_arg(1, 2U);
    copy.set_src(values.slice(1, 1));
    exec.update(g);
    for (const bool enabled : {false, true}) {
      kernel.set_enabled(enabled);
      copy.set_enabled(enabled);
      CHECK(step(exec, g).route == Route::patched);
    }
    REQUIRE(out.to_vector() == std::vector{2U, 2U, 3U});
  }
}

TEST_CASE("a cooperative kernel can be disabled, changed meanwhile, and removed", "[gpu]") {
  const auto sum = filled(1, 0U);
  const GraphDef g;
  const KernelNode node = g.launch({.grid = 4, .block = 64, .cooperative = true}, add_together, sum, 1U);
  node >> g.for_each(1, Add{}, sum, 100);
  GraphExec exec{place(), {.device_patching = GENERATE(false, true)}};
  for (const unsigned amount : {1U, 2U, 4U, 8U}) {
    node.set_arg(1, amount);
    node.set_enabled(amount % 3 == 2);
    step(exec, g);
  }
  node.destroy();
  CHECK(step(exec, g).route == Route::patched);
  CHECK(first_of(sum) == 510);
}

TEST_CASE("a kernel with a cluster of its own can be disabled after a programmatic edge", "[gpu]") {
  SKIP_IF(!has_clusters(), "the device has no clusters");
  const auto count = filled(1, 0U);
  const GraphDef g;
  const KernelNode node = g.launch({.grid = 4}, count_blocks, count);
  g.launch({}, take, 1).succ().insert(node, EdgeKind::programmatic);
  GraphExec exec{place()};
  for (const bool enabled : {false, true, false, true}) {
    node.set_enabled(enabled);
    step(exec, g);
  }
  CHECK(first_of(count) == 8);
}

TEST_CASE("a kernel may follow both a fill and another kernel's launch", "[gpu]") {
  const auto sum = filled(1, 0U);
  const GraphDef g;
  const KernelNode first = g.launch({}, take, 1);
  const FillNode fill = g.fill(sum, 4U);
  const KernelNode last = g.for_each(1, Append{}, sum, 2);
  first.succ().insert(last, EdgeKind::launch_completion);
  fill >> last;
  run(g);
  CHECK(first_of(sum) == 42);
}

TEST_CASE("branches that nothing orders take turns, also those that are disabled", "[gpu]") {
  const auto sum = filled(1, 0U);
  const GraphDef g;
  const IfNode first = g.if_then(g.condition(0));
  const IfNode second = g.if_then(g.condition(0));
  first.set_enabled(GENERATE(true, false));
  (first | second) >> g.for_each(1, Add{}, sum, 1);
  GraphExec exec = g.instantiate(place());
  REQUIRE(native_edge_count(exec) == 3);
  const Stream stream{place()};
  for (int launch = 0; launch < 500; ++launch) exec.launch(stream);
  CHECK(sum.to_vector(stream)[0] == 500);
}

TEST_CASE("a graph for the device to launch may have empty nodes, or none at all", "[gpu]") {
  const auto sum = filled(1, 0U);
  const GraphDef g;
  GraphExec exec{place(), {.device_launch = true}};
  step(exec, g);
  const GraphDef child;
  child.launch({}, take, 1);
  child.for_each(1, Add{}, sum, 5);
  g.join() >> g.embed(child) >> g.copy(Buffer<int>{}, Buffer<int>{});
  step(exec, g);
  CHECK(first_of(sum) == 5);
}

TEST_CASE("a chain that waits for a slow for_each leaves room for other work", "[gpu]") {
  SKIP_IF(sanitized(), "compute-sanitizer runs one kernel at a time");
  static constexpr std::size_t many = std::size_t{1} << 22;
  const auto words = filled(2, 0U);
  const auto sums = filled(many, 0U);
  const Stream stream{place()};
  const Stream beside{place()};
  const auto raise = [&] { put<<<1, 512, 0, beside.native_handle()>>>(words.data(), 1U); };
  raise();
  beside.sync();

  const Param<std::size_t> count{GENERATE(std::size_t{1}, std::size_t{1} << 17, many)};
  const GraphDef g;
  Flow chain = g.for_each(1, AwaitFlag{}, words.slice(0, 1), words.slice(1, 1));
  for (int i = 0; i < 4; ++i) chain = chain >> g.for_each(count, Add{}, sums, 1);
  GraphExec exec = g.instantiate(place());
  for (int round = 0; round < 2; ++round) {
    words.assign({0U, 0U});
    CHECK(exec.launch(g, stream).route != Route::rebuilt);
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
    raise();
    CHECK(words.to_vector(stream)[1] == 1);
    beside.sync();
    count.set(many);
  }
  CHECK(first_of(sums) == 8);
}

TEST_CASE("a profile gives the nodes after a pageable copy their own times", "[gpu]") {
  SKIP_IF(sanitized(), "compute-sanitizer takes CUPTI's place");
  const auto x = filled(4, 0);
  std::vector<int> pageable(4);
  const GraphDef g;
  const KernelNode brief = g.launch({.grid = 1}, take, 1);
  const KernelNode slow = g.launch({.grid = 2}, take, 20'000'000);
  g.copy(x, pageable) >> brief >> g.copy(pageable, x) >> slow >> g.launch({.grid = 3}, take, 1);
  GraphExec exec = g.instantiate(place());
  const Profile times = profile(exec, Stream{place()});
  CHECK(times.nodes.size() == 5);
  CHECK(times.at(slow).duration > times.at(brief).duration);
}

TEST_CASE("kernels of one function each keep their own configuration, state and edges", "[gpu]") {
  constexpr unsigned n = 24;
  const auto counts = filled(n, 0U);
  const GraphDef g;
  std::vector<KernelNode> nodes;
  std::vector<unsigned> expected;
  for (unsigned i = 0; i < n; ++i) {
    const unsigned blocks = 1 + i / 6;
    nodes.push_back(g.launch({.grid = blocks, .block = 2, .priority = i == 15 ? -1 : 0}, count_threads,
                             counts.slice(i, 1)));
    nodes[i].set_enabled(i % 6 != 2);
    expected.push_back(nodes[i].enabled() ? 2 * blocks : 0);
    if (i > 0) nodes[i - 1].succ().insert(nodes[i], i == 10 ? EdgeKind::launch_completion : EdgeKind::full);
  }
  GraphExec exec = g.instantiate(place());
  CHECK(native_edge_count(exec) == n - 1);
  for (const unsigned i : {14U, 15U, 16U}) {
    cudaKernelNodeAttrValue value{};
    REQUIRE(cudaGraphKernelNodeGetAttribute(exec.native_handles(nodes[i]).at(0), cudaLaunchAttributePriority,
                                            &value) == cudaSuccess);
    CHECK(value.priority == (i == 15 ? -1 : 0));
  }
  run(exec);
  CHECK(counts.to_vector() == expected);

  for (const KernelNode& node : nodes) {
    node.set_enabled(true);
    node.set_arg(0, concurrent(counts.slice(2, 1)));
  }
  exec.update(g, in_place);
  run(exec);
  CHECK(counts.to_vector()[2] == 6 * 2 * (1 + 2 + 3 + 4));
}
