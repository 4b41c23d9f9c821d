#include <numeric>

#include "cuda/green.hpp"

using namespace cudag;
using namespace cudag::test;

namespace custom {
enum class StepResult : unsigned char { skipped, queued };
}

namespace {

__global__ void produce(int* x) {
  dawdle(2'000'000);
  x[0] = 42;
}
__global__ void consume(int* x) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
  x[1] = *static_cast<volatile int*>(x);
}

__global__ void mark_multiprocessor(int* seen) {
  unsigned number = 0;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(number));
  seen[number] = 1;
  dawdle(20'000);
}

#if CUDART_VERSION >= 13000 && (!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900)
#define IN_PAIRS_OF_WARPS __block_size__((32, 1, 1), (2, 1, 1))
#else
#define IN_PAIRS_OF_WARPS
#endif
// NOLINTNEXTLINE(clang-diagnostic-unused-value): Clang does not know the attribute.
__global__ void IN_PAIRS_OF_WARPS count_in_pairs(int* x) { atomicAdd(x, 1); }

__global__ void use_shared(int* x, int amount) {
  extern __shared__ int shared[];
  shared[0] = amount;
  *x += shared[0];
}

/// As a library does that sets the limit to what each launch needs.
cudaError_t launch_with_shared(cudaStream_t stream, int* x, int bytes) {
  cudaFuncSetAttribute(use_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  use_shared<<<1, 1, bytes, stream>>>(x, 1);
  return cudaGetLastError();
}

cudaLaunchAttributeValue attribute_of(const GraphExec& exec, const Node& node, cudaLaunchAttributeID id) {
  cudaLaunchAttributeValue value{};
  REQUIRE(cudaGraphKernelNodeGetAttribute(exec.native_handles(node).at(0), id, &value) == cudaSuccess);
  return value;
}

cudaLaunchAttribute window_on(int* memory) {
  return attribute(cudaLaunchAttributeAccessPolicyWindow, [=](auto& value) {
    value.accessPolicyWindow = {memory, sizeof *memory, 1, cudaAccessPropertyPersisting,
                                cudaAccessPropertyStreaming};
  });
}

}  // namespace

TEST_CASE("an edge that triggers as blocks start still orders memory", "[gpu]") {
  SKIP_IF(!has_clusters(), "the device has no programmatic edges");
  const auto x = filled(2, 0);
  const Stream side{place()};
  const Event started{{.timing = false}};
  const GraphDef g;
  const Flow flow = g.capture([&](cudaStream_t s) {
    const auto trigger = [&](auto& value) { value.programmaticEvent = {started.native_handle(), 0, 1}; };
    launch_with(s, 1, attribute(cudaLaunchAttributeProgrammaticEvent, trigger), produce, x.data());
    side.wait(started);
    consume<<<1, 1, 0, side.native_handle()>>>(x.data());
    Stream{s}.wait(side.record());
  });
  REQUIRE(g.edges().size() == 1);
  CHECK(g.edges().begin()->kind == EdgeKind::programmatic_on_launch);
  run(GraphDef::from_native(g.to_native().native_handle()));
  CHECK(x.to_vector() == std::vector{42, 42});
}

TEST_CASE("a kernel keeps to its green context through edits", "[gpu]") {
  constexpr std::size_t most = 1024;
  const GreenStream green;
  const auto first = filled(most, 0);
  const auto second = filled(most, 0);
  const auto used = [](const Buffer<int>& seen) {
    const std::vector<int> flags = seen.to_vector();
    return std::accumulate(flags.begin(), flags.end(), 0U);
  };
  const GraphDef g;
  const auto work = [](cudaStream_t s, int* seen) { mark_multiprocessor<<<2000, 256, 0, s>>>(seen); };
  const auto node = g.capture({.stream = green.stream}, work, first).nodes().front().as<KernelNode>();
  GraphExec exec{place(), {.device_patching = GENERATE(false, true)}};
  step(exec, g);
  CHECK(used(first) == green.multiprocessors());
  node.set_arg(0, second);
  node.set_enabled(false);
  step(exec, g);
  CHECK(used(second) == 0);
  node.set_enabled(true);
  CHECK(step(exec, g).route == Route::patched);
  CHECK(used(second) == green.multiprocessors());

  const GraphDef outer;
  outer.if_then(outer.condition(1)).then_body().embed(g);
  check_refused(Errc::unsupported, {"green context", "move it out"}, [&] { run(outer); });
}

TEST_CASE("an allocation keeps its kind", "[gpu]") {
#if CUDART_VERSION >= 13000
  cudaGraph_t graph = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaMemAllocNodeParams wanted{};
  wanted.bytesize = 4096;
  wanted.poolProps.allocType = cudaMemAllocationTypeManaged;
  wanted.poolProps.location = {cudaMemLocationTypeDevice, 0};
  REQUIRE(cudaGraphCreate(&graph, 0) == cudaSuccess);
  if (cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &wanted) == cudaSuccess) {
    const GraphDef g = GraphDef::from_native(graph);
    CHECK(g.nodes().front().as<AllocNode>().buffer<std::byte>().size() == wanted.bytesize);
    const GraphExec exec = g.instantiate(place());
    cudaMemAllocNodeParams kept{};
    REQUIRE(cudaGraphMemAllocNodeGetParams(exec.native_handles(*g.nodes().begin()).at(0), &kept) ==
            cudaSuccess);
    CHECK(kept.poolProps.allocType == cudaMemAllocationTypeManaged);
  } else {
    WARN("skipped: the driver refuses a managed allocation with " << cudaGetErrorName(cudaGetLastError()));
  }
  cudaGraphDestroy(graph);
#else
  WARN("skipped: the toolkit has no managed allocation nodes");
#endif
}

TEST_CASE("the grid of a kernel with a block size counts clusters", "[gpu]") {
  SKIP_IF(!has_clusters() || CUDART_VERSION < 13000, "there is no __block_size__");
  const auto x = filled(1, 0);
  const GraphDef g;
  const Flow flow = g.capture([](cudaStream_t s, int* p) { count_in_pairs<<<3, 1, 0, s>>>(p); }, x);
  flow >> g.launch({.grid = 1}, count_in_pairs, x);
  GraphExec exec{place()};
  step(exec, g);
  CHECK(first_of(x) == 4 * 64);
  flow.nodes().front().as<KernelNode>().set_config({.grid = 5});
  step(exec, g);
  CHECK(first_of(x) == 10 * 64);
}

TEST_CASE("scheduling hints and access windows are kept, unless their memory moves", "[gpu]") {
  const auto x = filled(1, 0);
  const GraphDef g;
  const auto windowed = [](cudaStream_t s, int* p) {
    return launch_with(s, 1, window_on(p), put<int>, p, 1);
  };
  const Node node = g.capture(windowed, x).nodes().front();
  CHECK(attribute_of(g.instantiate(place()), node, cudaLaunchAttributeAccessPolicyWindow)
            .accessPolicyWindow.base_ptr == x.data());
  check_refused(Errc::capture, {"access policy window", "stream_task"},
                [&] { g.capture(windowed, Param<Buffer<int>>{x}); });

  SKIP_IF(!has_clusters(), "the device has no scheduling policies");
  constexpr auto policy = cudaLaunchAttributeClusterSchedulingPolicyPreference;
  const auto balance = [](auto& value) {
    value.clusterSchedulingPolicyPreference = cudaClusterSchedulingPolicyLoadBalancing;
  };
  const Node balanced = g.capture([&](cudaStream_t s) {
                           return launch_with(s, 1, attribute(policy, balance), put<int>, x.data(), 1);
                         })
                            .nodes()
                            .front();
  CHECK(attribute_of(g.instantiate(place()), balanced, policy).clusterSchedulingPolicyPreference ==
        cudaClusterSchedulingPolicyLoadBalancing);
}

TEST_CASE("what captured code sets on the private stream does not reach the next capture", "[gpu]") {
  const auto x = filled(1, 0);
  GraphDef{}.capture({.allow_empty = true}, [&](cudaStream_t s) {
    const cudaLaunchAttribute window = window_on(x.data());
    return cudaStreamSetAttribute(s, window.id, &window.val);
  });
  const GraphDef g;
  const Node node = g.capture([&](cudaStream_t s) { put<<<1, 1, 0, s>>>(x.data(), 1); }).nodes().front();
  CHECK(attribute_of(g.instantiate(place()), node, cudaLaunchAttributeAccessPolicyWindow)
            .accessPolicyWindow.num_bytes == 0);
}

TEST_CASE("a library's own limit of shared memory is neither tripped over nor spoiled", "[gpu]") {
  const auto x = filled(1, 0);
  const Stream stream{place()};
  const GraphDef g;
  const Flow flow = g.capture([&](cudaStream_t s) {
    for (const int bytes : {50'000, 32'000, 8'000}) launch_with_shared(s, x.data(), bytes);
  });
  GraphExec exec = g.instantiate(place());
  exec.launch(stream);
  CHECK(launch_with_shared(stream.native_handle(), x.data(), 60'000) == cudaSuccess);
  CHECK(launch_with_shared(stream.native_handle(), x.data(), 100) == cudaSuccess);
  flow.heads().front().as<KernelNode>().set_arg(1, 10);
  CHECK(exec.launch(g, stream).route == Route::patched);
  CHECK(x.to_vector(stream)[0] == 17);
}

TEST_CASE("a call that fails in captured code is not left out in silence", "[gpu]") {
  const auto x = filled(1, 0);
  const GraphDef g;
  const auto good = [&](cudaStream_t s) { put<<<1, 1, 0, s>>>(x.data(), 1); };
  check_refused(Errc::capture, {"returned", "INVALID_VALUE"},
                [&] { g.capture([&](cudaStream_t s) { return good(s), cudaErrorInvalidValue; }); });
  check_refused(Errc::capture, {"returned", "NOT_SUPPORTED"},
                [&] { g.capture([&](cudaStream_t s) { return good(s), CUDA_ERROR_NOT_SUPPORTED; }); });
  check_refused(Errc::capture, {"launch"},
                [&] { g.capture([&](cudaStream_t s) { good(s), put<<<1, 2048, 0, s>>>(x.data(), 2); }); });
  const auto odd = attribute(cudaLaunchAttributeSynchronizationPolicy,
                             [](auto& value) { value.syncPolicy = cudaSyncPolicySpin; });
  const auto careless = [&](cudaStream_t s) { good(s), launch_with(s, 1, odd, put<int>, x.data(), 2); };
  check_refused(Errc::capture, {"launch", "INVALID_VALUE"}, [&] { g.capture(careless); });
  CHECK(g.size() == 0);

  g.capture([&](cudaStream_t s) { return good(s), custom::StepResult::queued; });
  g.capture([&](cudaStream_t s) { careless(s), cudaGetLastError(); });
  g.stream_task([](cudaStream_t) { return cudaErrorInvalidValue; }).named("task");
  check_refused(Errc::capture, {"\"task\"", "returned"}, [&] { run(g); });
}
