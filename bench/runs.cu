// What it costs to launch a graph, and how long the device takes to run it.
#include "workload.hpp"

namespace bench {
namespace {

using namespace cudag;

constexpr Device device{0};

void launch_chain(Contest& contest, std::size_t size) {
  for (const Entrant& entrant : {cudag_entrant("cudag"), raw_entrant(RawForm::packed)}) {
    contest.enter(entrant.name, [runner = entrant.start({device, size})](Laps& laps) {
      constexpr std::size_t launches = 16;
      const auto all_launches = [&] {
        for (std::size_t i = 0; i < launches; ++i) runner->launch();
      };
      runner->run(laps);
      laps.time("queued", all_launches, launches);
      runner->cells().expect(launches);
      runner->cells().check();
    });
  }
  contest.run();
}

void run_implied(Contest& contest, std::size_t size) {
  constexpr std::size_t implied = 8;
  const auto enter = [&](std::string name, const Entrant& entrant, std::size_t reach) {
    contest.enter(std::move(name), [runner = entrant.start({device, size, 1, reach})](Laps& laps) {
      Cells& cells = runner->cells();
      cells.expect(cells.track.time_queued(laps, [&] { runner->launch(); }));
      cells.check();
    });
  };
  enter("cudag", cudag_entrant({}), implied);
  enter("raw", raw_entrant(RawForm::packed), implied);
  enter("reduced", raw_entrant(RawForm::packed), 1);
  contest.run();
}

/// Counts a pass, and says whether another follows.
__device__ bool count_pass(unsigned* passes, unsigned loop_passes) { return ++*passes % loop_passes != 0; }

__global__ void graph_pass(unsigned* passes, unsigned loop_passes, cudaGraphConditionalHandle again) {
  cudaGraphSetConditional(again, count_pass(passes, loop_passes) ? 1 : 0);
}

__global__ void stream_pass(unsigned* passes, unsigned loop_passes) { count_pass(passes, loop_passes); }

RawGraph raw_loop(unsigned* passes, unsigned loop_passes) {
  RawGraph graph = empty_raw_graph();
  CUgraphNodeParams loop{};
  loop.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  loop.conditional.type = CU_GRAPH_COND_TYPE_WHILE;
  loop.conditional.size = 1;
  cu::CtxGetCurrent(&loop.conditional.ctx);
  cu::GraphConditionalHandleCreate(&loop.conditional.handle, graph.get(), loop.conditional.ctx, 1,
                                   CU_GRAPH_COND_ASSIGN_DEFAULT);
  CUgraphNode node = nullptr;
  cu::GraphAddNode(&node, graph.get(), nullptr, nullptr, 0, &loop);
  std::array<void*, 3> arguments{&passes, &loop_passes, &loop.conditional.handle};
  CUDA_KERNEL_NODE_PARAMS pass = raw_launch(graph_pass);
  pass.kernelParams = arguments.data();
  cu::GraphAddKernelNode(&node, loop.conditional.phGraph_out[0], nullptr, 0, &pass);
  return graph;
}

void run_loop(Contest& contest, unsigned loop_passes) {
  const Track track{device};
  const Buffer<unsigned> passes{device, std::vector{0U}};
  const auto enter = [&](std::string name, const std::function<void()>& launch) {
    contest.enter(std::move(name), [&, launch](Laps& laps) {
      passes.assign({0U}, track.stream);
      const std::size_t launches = track.time_queued(laps, launch, loop_passes);
      require(passes.to_vector(track.stream).front() == launches * loop_passes, "the loop makes every pass");
    });
  };

  const GraphDef graph;
  const Condition again = graph.condition(1);
  graph.while_loop(again).body().launch({}, graph_pass, passes, loop_passes, again);
  GraphExec exec = graph.instantiate(device);
  enter("cudag", [&] { exec.launch(track.stream); });

  const RawGraph raw_graph = raw_loop(passes.data(), loop_passes);
  const RawExec raw = instantiate(raw_graph);
  enter("raw", [&] { cu::GraphLaunch(raw.get(), track.raw); });

  const Buffer<unsigned> pinned{Host{}, 1};
  enter("host_loop", [&, kernel = raw_launch(stream_pass).func] {
    unsigned* counter = passes.data();
    std::array<void*, 2> arguments{&counter, &loop_passes};
    for (unsigned pass = 0; pass < loop_passes; ++pass) {
      cu::LaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, track.raw, arguments.data(), nullptr);
      cu::MemcpyDtoHAsync(pinned.data(), reinterpret_cast<CUdeviceptr>(counter), sizeof(unsigned), track.raw);
      cu::StreamSynchronize(track.raw);
      if (*pinned.data() % loop_passes == 0) break;
    }
  });
  contest.run();
}

struct Increment {
  __host__ __device__ void operator()(std::size_t i, float* x) const { x[i] += 1; }
};

__global__ void increment(std::size_t n, float* x) {
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) Increment{}(i, x);
}

/// When a kernel with programmatic edges lets the next one start. Which is faster depends on the grid.
enum class Trigger : unsigned char { before_waiting, after_waiting, at_end };

template <Trigger When>
__global__ void overlapping_increment(std::size_t n, float* x) {
#if __CUDA_ARCH__ >= 900
  if (When == Trigger::before_waiting) cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
  if (When == Trigger::after_waiting) cudaTriggerProgrammaticLaunchCompletion();
#endif
  const std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < n) Increment{}(i, x);
}

/// Whether the code that the card runs for those kernels has the wait in it.
bool can_overlap() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, overlapping_increment<Trigger::at_end>) == cudaSuccess &&
         attributes.ptxVersion >= 90;
}

RawGraph raw_increments(void (*kernel)(std::size_t, float*), EdgeKind edges, std::size_t chain_length,
                        std::size_t n, float* x) {
  constexpr unsigned block = 256;
  std::array<void*, 2> arguments{&n, &x};
  CUDA_KERNEL_NODE_PARAMS params = raw_launch(kernel, static_cast<unsigned>((n + block - 1) / block), block);
  params.kernelParams = arguments.data();
  RawGraph graph = empty_raw_graph();
  CUgraphEdgeData edge{};
  if (edges == EdgeKind::programmatic) {
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
  }
  CUgraphNode node = nullptr;
  for (std::size_t i = 0; i < chain_length; ++i) {
    CUgraphNode last = node;
    cu::GraphAddKernelNode(&node, graph.get(), nullptr, 0, &params);
    if (i > 0) cu::GraphAddDependencies(graph.get(), &last, &node, &edge, 1);
  }
  return graph;
}

void run_for_each(Contest& contest, std::size_t n, std::size_t chain_length) {
  const Track track{device};
  const Buffer<float> x{device, std::vector<float>(n)};
  const GraphDef graph;
  Node last = graph.for_each(n, Increment{}, x);
  for (std::size_t i = 1; i < chain_length; ++i) {
    const Node node = graph.for_each(n, Increment{}, x);
    last >> node;
    last = node;
  }
  GraphExec automatic = graph.instantiate(device);
  GraphExec ordinary = graph.instantiate(device, {.programmatic_edges = false});
  const RawExec raw = instantiate(raw_increments(increment, EdgeKind::full, chain_length, n, x.data()));

  // A float stops counting at 2^24, and there the CPU's sum stops too.
  std::size_t launches = 0;
  const auto enter = [&](std::string name, const std::function<void()>& launch) {
    contest.enter(std::move(name), [&, launch](Laps& laps) { launches += track.time_queued(laps, launch); });
  };
  enter("cudag", [&] { automatic.launch(track.stream); });
  enter("ordinary", [&] { ordinary.launch(track.stream); });
  enter("ordinary_raw", [&] { cu::GraphLaunch(raw.get(), track.raw); });
  const auto enter_overlapping = [&](const std::string& when, void (*kernel)(std::size_t, float*)) {
    const auto exec = std::make_shared<RawExec>(
        instantiate(raw_increments(kernel, EdgeKind::programmatic, chain_length, n, x.data())));
    enter("programmatic_" + when, [&, exec] { cu::GraphLaunch(exec->get(), track.raw); });
  };
  if (can_overlap()) {
    enter_overlapping("before_waiting", overlapping_increment<Trigger::before_waiting>);
    enter_overlapping("after_waiting", overlapping_increment<Trigger::after_waiting>);
    enter_overlapping("at_end", overlapping_increment<Trigger::at_end>);
  }
  contest.run();
  const auto expected = static_cast<float>(std::min(launches * chain_length, std::size_t{1} << 24U));
  require(x.to_vector(track.stream) == std::vector(n, expected), "every node increments every element");
}

const Suite suite{[](const Options& options) {
  const std::size_t size = options.smallest();
  const std::string tail = '/' + std::to_string(size);
  // With so few nodes, the call's own cost shows.
  add("run/launch/10", Needs::gpu, [](Contest& contest) { launch_chain(contest, 10); });
  add("run/launch" + tail, Needs::gpu, [=](Contest& contest) { launch_chain(contest, size); });
  add("run/implied" + tail, Needs::gpu, [=](Contest& contest) { run_implied(contest, size); });
  add("run/loop" + tail, Needs::gpu,
      [=](Contest& contest) { run_loop(contest, static_cast<unsigned>(size)); });
  for (const unsigned bits : {10U, 14U, 16U, 17U, 18U, 20U, 23U}) {
    const std::size_t n = std::size_t{1} << bits;
    add("run/for_each/" + std::to_string(n) + tail, Needs::gpu,
        [=](Contest& contest) { run_for_each(contest, n, size); });
  }
}};

}  // namespace
}  // namespace bench
