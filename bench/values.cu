// Sizes and values that change with no new graph: on the device, in a loop, by a Param, and by rebinding.
#include "workload.hpp"

namespace bench {
namespace {

using namespace cudag;

constexpr Device gpu{0};
constexpr unsigned threads = 256;

/// A chain of `length` launches.
RawGraph raw_chain(std::size_t length, const std::function<CUDA_KERNEL_NODE_PARAMS(std::size_t)>& launch,
                   std::vector<CUgraphNode>* nodes = nullptr) {
  RawGraph graph = empty_raw_graph();
  CUgraphNode node = nullptr;
  for (std::size_t i = 0; i < length; ++i) {
    const CUgraphNode last = node;
    const CUDA_KERNEL_NODE_PARAMS params = launch(i);
    cu::GraphAddKernelNode(&node, graph.get(), &last, i > 0 ? 1 : 0, &params);
    if (nodes != nullptr) nodes->push_back(node);
  }
  return graph;
}

GraphDef chain_of(std::size_t length, const std::function<Node(const GraphDef&, std::size_t)>& add) {
  const GraphDef graph;
  Flow chain;
  for (std::size_t i = 0; i < length; ++i) chain = chain >> add(graph, i);
  return graph;
}

struct Bump {
  __host__ __device__ void operator()(std::size_t i, unsigned* x) const { x[i] += 1; }
};

__global__ void bump_live(unsigned* x, const unsigned* live) {
  const unsigned i = blockIdx.x * threads + threadIdx.x;
  if (i < *live) x[i] += 1;
}

__global__ void bump_striding(unsigned* x, const unsigned* live) {
  const unsigned n = *live;
#pragma unroll 1
  for (unsigned i = blockIdx.x * threads + threadIdx.x; i < n; i += gridDim.x * threads) x[i] += 1;
}

void live_count(Contest& contest, unsigned percent) {
  constexpr unsigned most = 1U << 24U;
  constexpr std::size_t steps = 100;
  const auto live = static_cast<unsigned>(std::size_t{most} * percent / 100);
  const Track track{gpu};
  const Buffer<unsigned> x{gpu, std::vector<unsigned>(most)};
  const Buffer<unsigned> count{gpu, {live}};
  const GraphDef graph =
      chain_of(steps, [&](const GraphDef& g, std::size_t) { return g.for_each(value_at(count), Bump{}, x); });
  GraphExec exec = graph.instantiate(gpu);
  GraphExec ordinary = graph.instantiate(gpu, {.programmatic_edges = false});
  std::array pointers{x.data(), count.data()};
  std::array<void*, 2> arguments{pointers.data(), pointers.data() + 1};
  CUDA_KERNEL_NODE_PARAMS worst = raw_launch(bump_live, most / threads, threads);
  worst.kernelParams = arguments.data();
  const RawExec raw = instantiate(raw_chain(steps, [&](std::size_t) { return worst; }));
  const int resident = gpu.multiprocessors() * gpu.attribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  CUDA_KERNEL_NODE_PARAMS filling = raw_launch(bump_striding, resident / threads, threads);
  filling.kernelParams = arguments.data();
  const RawExec by_hand = instantiate(raw_chain(steps, [&](std::size_t) { return filling; }));

  std::size_t launches = 0;
  const auto enter = [&](std::string name, const std::function<void()>& launch) {
    contest.enter(std::move(name),
                  [&, launch](Laps& laps) { launches += track.time_queued(laps, launch, steps); });
  };
  enter("cudag", [&] { exec.launch(track.stream); });
  enter("ordinary", [&] { ordinary.launch(track.stream); });
  enter("raw", [&] { cu::GraphLaunch(raw.get(), track.raw); });
  enter("by_hand", [&] { cu::GraphLaunch(by_hand.get(), track.raw); });
  contest.run();
  std::vector<unsigned> expected(most);
  std::fill_n(expected.begin(), live, static_cast<unsigned>(launches * steps));
  require(x.to_vector(track.stream) == expected, "each step visits the live items and no others");
}

__global__ void follow(unsigned* x, unsigned value) { *x = value * 3 + 1; }
__global__ void follow_pointer(unsigned* x) { *x = *x * 3 + 1; }

/// A step is one kernel, whose argument is what the step before left. Each contender launches a graph a step.
void fed_argument(Contest& contest) {
  constexpr std::size_t steps = 200;
  const Track track{gpu};
  const Buffer<unsigned> x{gpu, 1};
  const auto enter = [&](std::string name, const std::function<void()>& all_steps) {
    contest.enter(std::move(name), [&, all_steps](Laps& laps) {
      x.assign({0U}, track.stream);
      laps.time(
          "step",
          [&] {
            all_steps();
            cu::StreamSynchronize(track.raw);
          },
          steps);
      unsigned expected = 0;
      for (std::size_t step = 0; step < steps; ++step) expected = expected * 3 + 1;
      require(x.to_vector(track.stream)[0] == expected, "each step takes the value of the one before");
    });
  };

  const auto fed = [&](const GraphDef& g, std::size_t) { return g.launch({}, follow, x, value_at(x)); };
  GraphExec one = chain_of(1, fed).instantiate(gpu);
  enter("cudag", [&] {
    for (std::size_t step = 0; step < steps; ++step) one.launch(track.stream);
  });
  GraphExec all = chain_of(steps, fed).instantiate(gpu);
  enter("one_graph", [&] { all.launch(track.stream); });

  const Buffer<unsigned> pinned{Host{}, 1};
  unsigned* cell = x.data();
  std::array<void*, 2> arguments{&cell, pinned.data()};
  CUDA_KERNEL_NODE_PARAMS params = raw_launch(follow);
  params.kernelParams = arguments.data();
  std::vector<CUgraphNode> nodes;
  const RawGraph graph = raw_chain(1, [&](std::size_t) { return params; }, &nodes);
  const RawExec raw = instantiate(graph);
  enter("raw", [&] {
    for (std::size_t step = 0; step < steps; ++step) {
      cu::MemcpyDtoHAsync(pinned.data(), reinterpret_cast<CUdeviceptr>(cell), sizeof *cell, track.raw);
      cu::StreamSynchronize(track.raw);
      cu::GraphExecKernelNodeSetParams(raw.get(), nodes[0], &params);
      cu::GraphLaunch(raw.get(), track.raw);
    }
  });

  CUDA_KERNEL_NODE_PARAMS rewritten = raw_launch(follow_pointer);
  rewritten.kernelParams = arguments.data();
  const RawExec by_hand = instantiate(raw_chain(1, [&](std::size_t) { return rewritten; }));
  enter("by_hand", [&] {
    for (std::size_t step = 0; step < steps; ++step) cu::GraphLaunch(by_hand.get(), track.raw);
  });
  contest.run();
}

constexpr std::size_t side = 128;

struct Smooth {
  __host__ __device__ void operator()(std::size_t i, const unsigned* from, unsigned* to) const {
    constexpr std::size_t cells = side * side;
    to[i] = from[(i + 1) % cells] + 3 * from[(i + cells - 1) % cells] + from[(i + side) % cells] +
            from[(i + cells - side) % cells] + from[i];
  }
};

__global__ void smooth(const unsigned* from, unsigned* to) {
  Smooth{}(blockIdx.x * threads + threadIdx.x, from, to);
}

enum class Stencil : unsigned char { for_each, kernel };

void unrolled_loop(Contest& contest, Stencil form) {
  constexpr std::size_t unroll = 50;
  constexpr std::size_t steps = 1000;
  const Track track{gpu};
  const std::array fields{Buffer<unsigned>{gpu, side * side}, Buffer<unsigned>{gpu, side * side}};
  std::vector<unsigned> first(side * side);
  first[7] = 1;
  std::array expected{first, first};
  for (std::size_t step = 0; step < steps; ++step) {
    for (std::size_t i = 0; i < first.size(); ++i)
      Smooth{}(i, expected.at(step % 2).data(), expected.at(1 - step % 2).data());
  }
  const auto enter = [&](std::string name, const std::function<void()>& all_steps) {
    contest.enter(std::move(name), [&, all_steps](Laps& laps) {
      track.time_queued(laps, all_steps, steps);
      fields[0].assign(first, track.stream);
      all_steps();
      require(fields[0].to_vector(track.stream) == expected[0], "the field is the CPU's after all steps");
    });
  };
  const auto step = [&](const GraphDef& g, const auto& from, const auto& to) {
    return form == Stencil::kernel ? g.launch(grid_for(side * side, threads), smooth, from, to)
                                   : g.for_each(side * side, Smooth{}, from, to);
  };
  const auto looped = [&](const auto& count) {
    const GraphDef g;
    const RepeatNode loop = g.repeat(count, {.unroll = unroll});
    const auto [from, to] = loop.alternate(fields[0], fields[1]);
    step(loop.body(), from, to);
    return g.instantiate(gpu);
  };
  GraphExec fixed = looped(steps);
  GraphExec variable = looped(Param{steps});
  GraphExec by_hand = chain_of(unroll, [&](const GraphDef& g, std::size_t i) {
                        return step(g, fields.at(i % 2), fields.at(1 - i % 2));
                      }).instantiate(gpu);
  enter("cudag", [&] { fixed.launch(track.stream); });
  enter("param", [&] { variable.launch(track.stream); });
  enter("by_hand", [&] {
    for (std::size_t done = 0; done < steps; done += unroll) by_hand.launch(track.stream);
  });
  contest.run();
}

__global__ void bump_first(unsigned* x, int n) {
  if (const auto i = static_cast<int>(blockIdx.x * threads + threadIdx.x); i < n) x[i] += 1;
}

void moving_grids(Contest& contest, std::size_t kernels) {
  constexpr int most = 1 << 16;
  const Track track{gpu};
  const Buffer<unsigned> x{gpu, most};
  int size = most;
  const auto enter = [&](std::string name, const std::function<void()>& update,
                         const std::function<void()>& launch) {
    contest.enter(std::move(name), [&, update, launch](Laps& laps) {
      size = 1 + (size + 7919) % most;
      cu::MemsetD32Async(reinterpret_cast<CUdeviceptr>(x.data()), 0, most, track.raw);
      cu::StreamSynchronize(track.raw);
      laps.time("host", update);
      track.time(laps, launch);
      const std::vector<unsigned> edge =
          x.slice(static_cast<std::size_t>(size - 1), size < most ? 2 : 1).to_vector();
      require(edge[0] == kernels && (size == most || edge[1] == 0), "each kernel covers just the new size");
    });
  };

  const Param<int> n{size};
  const GraphDef graph = chain_of(kernels, [&](const GraphDef& g, std::size_t) {
    return g.launch(grid_for(n, threads), bump_first, x, n);
  });
  GraphExec exec = graph.instantiate(gpu);
  enter(
      "cudag",
      [&] {
        n.set(size);
        require_route(exec.update(graph), Route::patched);
      },
      [&] { exec.launch(track.stream); });

  struct {
    unsigned* x;
    int n;
  } block{x.data(), size};
  std::size_t bytes = sizeof block.x + sizeof block.n;
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, &block, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                             CU_LAUNCH_PARAM_END};
  CUDA_KERNEL_NODE_PARAMS params = raw_launch(bump_first, most / threads, threads);
  params.extra = extra.data();
  std::vector<CUgraphNode> nodes;
  const RawGraph raw_graph = raw_chain(kernels, [&](std::size_t) { return params; }, &nodes);
  const RawExec raw = instantiate(raw_graph);
  const auto set_all = [&] {
    block.n = size;
    params.gridDimX = (static_cast<unsigned>(size) + threads - 1) / threads;
    for (CUgraphNode node : nodes) cu::GraphExecKernelNodeSetParams(raw.get(), node, &params);
  };
  enter("raw", set_all, [&] { cu::GraphLaunch(raw.get(), track.raw); });
  contest.run();
}

__global__ void take_input(unsigned* sum, const unsigned* input) { *sum += *input; }

/// `users` of the captured kernels read the input, and the others something else.
void rebinding(Contest& contest, std::size_t kernels, std::size_t users) {
  const std::size_t apart = kernels / users;
  const Track track{gpu};
  const Buffer<unsigned> sum{gpu, 1};
  const Buffer<unsigned> zero{gpu, {0U}};
  const std::array inputs{Buffer<unsigned>{gpu, {1U}}, Buffer<unsigned>{gpu, {2U}}};
  const auto capture = [&](const Buffer<unsigned>& input) {
    cu::StreamBeginCapture(track.raw, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    for (std::size_t i = 0; i < kernels; ++i)
      take_input<<<1, 1, 0, track.raw>>>(sum.data(),
                                         i % apart == 0 && i / apart < users ? input.data() : zero.data());
    CUgraph graph = nullptr;
    cu::StreamEndCapture(track.raw, &graph);
    return RawGraph{graph};
  };
  const auto check = [&](Laps& laps, std::size_t input, const std::function<void()>& launch) {
    sum.assign({0U}, track.stream);
    track.time(laps, launch);
    require(sum.to_vector()[0] == users * (input + 1), "the kernels read the new input");
  };
  const RawGraph native = capture(inputs[0]);
  const GraphDef original = GraphDef::from_native(native.get());

  GraphExec first = original.instantiate(gpu);
  contest.enter("first", [&](Laps& laps) {
    const GraphDef graph = original.clone();
    first.update(graph);
    check(laps, 0, [&] { first.launch(track.stream); });
    laps.time("host", [&] {
      require(graph.rebind(inputs[0], Param{inputs[1]}, {PointerPairs::arrays}) == users,
              "rebind finds each user");
      require_route(first.update(graph), Route::patched);
    });
    check(laps, 1, [&] { first.launch(track.stream); });
  });
  for (const bool patching : {false, true}) {
    const GraphDef graph = original.clone();
    const Param input{inputs[0]};
    graph.rebind(inputs[0], input, {PointerPairs::arrays});
    const auto exec = std::make_shared<GraphExec>(graph.instantiate(gpu, {.device_patching = patching}));
    contest.enter(patching ? "patching" : "swap",
                  [&, graph, input, exec, turn = std::size_t{0}](Laps& laps) mutable {
                    turn = 1 - turn;
                    laps.time("host", [&] {
                      input.set(inputs.at(turn));
                      require_route(exec->update(graph), Route::patched);
                    });
                    check(laps, turn, [&] { exec->launch(track.stream); });
                  });
  }
  std::array<const unsigned*, 2> block{sum.data()};
  std::size_t bytes = sizeof block;
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, block.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
                             &bytes, CU_LAUNCH_PARAM_END};
  CUDA_KERNEL_NODE_PARAMS params = raw_launch(take_input);
  params.extra = extra.data();
  std::vector<CUgraphNode> nodes;
  block[1] = zero.data();
  const RawGraph known = raw_chain(kernels, [&](std::size_t) { return params; }, &nodes);
  const RawExec by_node = instantiate(known);
  contest.enter("by_hand", [&, turn = std::size_t{0}](Laps& laps) mutable {
    turn = 1 - turn;
    block[1] = inputs.at(turn).data();
    laps.time("host", [&] {
      for (std::size_t i = 0; i < users; ++i)
        cu::GraphExecKernelNodeSetParams(by_node.get(), nodes[i * apart], &params);
    });
    check(laps, turn, [&] { cu::GraphLaunch(by_node.get(), track.raw); });
  });
  const RawExec raw = instantiate(native);
  contest.enter("raw", [&, turn = std::size_t{0}](Laps& laps) mutable {
    turn = 1 - turn;
    laps.time("host", [&] { update_whole(raw, capture(inputs.at(turn))); });
    check(laps, turn, [&] { cu::GraphLaunch(raw.get(), track.raw); });
  });
  contest.run();
}

const Suite suite{[](const Options& options) {
  for (const unsigned percent : {1U, 100U})
    add("values/live/" + std::to_string(percent) + "%", Needs::gpu,
        [percent](Contest& contest) { live_count(contest, percent); });
  add("values/fed", Needs::gpu, fed_argument);
  add("values/repeat/for_each", Needs::gpu,
      [](Contest& contest) { unrolled_loop(contest, Stencil::for_each); });
  add("values/repeat/kernel", Needs::gpu, [](Contest& contest) { unrolled_loop(contest, Stencil::kernel); });
  const std::size_t grids = (options.smallest() + 4) / 5;
  add("values/grids/" + std::to_string(grids), Needs::gpu,
      [grids](Contest& contest) { moving_grids(contest, grids); });
  const std::size_t kernels = options.smallest();
  for (const std::size_t users : {(kernels + 99) / 100, kernels})
    add("values/rebind/" + std::to_string(users), Needs::gpu,
        [kernels, users](Contest& contest) { rebinding(contest, kernels, users); });
}};

}  // namespace
}  // namespace bench
