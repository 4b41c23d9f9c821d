// Whole steps with small fills and copies: cudag against the raw graph of the same nodes, the same graph
// rewritten by hand with kernels and polling, and a plain stream.

#include <algorithm>
#include <cudag/cudag.hpp>

#include "harness.hpp"

namespace bench {
namespace {

using namespace cudag;
using Memory = Buffer<std::byte>;

constexpr Device gpu{0};
constexpr unsigned block = 256;
constexpr unsigned elements = 16384;

void must(cudaError_t status) { require(status == cudaSuccess, "a call of CUDA succeeds"); }

__device__ void wait_and_trigger() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

template <bool Waits>
__global__ void increment(unsigned* x) {
  if constexpr (Waits) wait_and_trigger();
  ++x[blockIdx.x * block + threadIdx.x];
}

/// Keeps every multiprocessor full for a while.
__global__ void occupy(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}

/// An expert's fill or copy. With `done`, it has one block, and tells the host when it has ended.
template <class Unit>
__global__ void move(Unit* to, const Unit* from, unsigned units, volatile unsigned* done) {
  wait_and_trigger();
  if (const unsigned i = blockIdx.x * block + threadIdx.x; i < units)
    to[i] = from != nullptr ? from[i] : Unit{};
  if (done == nullptr) return;
  __syncthreads();
  __threadfence_system();
  if (threadIdx.x == 0) *done = 1;
}

template <class... Formal, class... Arg>
void launch(cudaStream_t stream, bool early, unsigned blocks, void (*kernel)(Formal...), Arg... args) {
  static const bool can_start_early = [] {
    cudaFuncAttributes attributes{};
    return cudaFuncGetAttributes(&attributes, increment<true>) == cudaSuccess && attributes.ptxVersion >= 90;
  }();
  cudaLaunchAttribute attribute{
      .id = cudaLaunchAttributeProgrammaticStreamSerialization, .pad = {}, .val = {}};
  attribute.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{blocks, block, 0, stream, &attribute, early && can_start_early ? 1U : 0U};
  must(cudaLaunchKernelEx(&config, kernel, args...));
}

/// One node of a chain.
struct Call {
  enum class Kind : unsigned char { kernel, waiting_kernel, fill, copy };

  Kind kind = Kind::kernel;
  Memory to = {};
  Memory from = {};
  std::size_t width = 0;
  std::size_t height = 1;

  [[nodiscard]] std::size_t pitch() const noexcept { return height > 1 ? 2 * width : width; }
  [[nodiscard]] auto rows(const Memory& memory) const {
    return pitched(memory, {.width = width, .height = height, .row_pitch = pitch()});
  }
};

struct Chain {
  void add(std::size_t times, std::initializer_list<Call> round) {
    for (std::size_t i = 0; i < times; ++i) calls.insert(calls.end(), round);
  }

  /// The chain as stream code.
  void queue(cudaStream_t s) const {
    for (const Call& call : calls) {
      std::byte* to = call.to.data();
      if (call.kind == Call::Kind::kernel) launch(s, false, elements / block, increment<false>, x.data());
      if (call.kind == Call::Kind::waiting_kernel)
        launch(s, false, elements / block, increment<true>, x.data());
      if (call.kind == Call::Kind::fill) {
        must(call.height == 1 ? cudaMemsetAsync(to, 0, call.width, s)
                              : cudaMemset2DAsync(to, call.pitch(), 0, call.width, call.height, s));
      } else if (call.kind == Call::Kind::copy) {
        must(call.height == 1 ? cudaMemcpyAsync(to, call.from.data(), call.width, cudaMemcpyDefault, s)
                              : cudaMemcpy2DAsync(to, call.pitch(), call.from.data(), call.pitch(),
                                                  call.width, call.height, cudaMemcpyDefault, s));
      }
    }
  }

  /// The chain as an expert writes it. A last copy sets `done`.
  void queue_by_hand(cudaStream_t s, unsigned* done) const {
    const auto transfer = [&]<class Unit>(const Call& call, Unit) {
      const auto units = static_cast<unsigned>(call.width / sizeof(Unit));
      launch(s, true, (units + block - 1) / block, move<Unit>, reinterpret_cast<Unit*>(call.to.data()),
             reinterpret_cast<const Unit*>(call.from.data()), units, &call == &calls.back() ? done : nullptr);
    };
    for (const Call& call : calls) {
      if (call.kind == Call::Kind::kernel) launch(s, false, elements / block, increment<false>, x.data());
      if (call.kind == Call::Kind::waiting_kernel)
        launch(s, true, elements / block, increment<true>, x.data());
      if (call.kind >= Call::Kind::fill)
        call.width % sizeof(uint4) == 0 ? transfer(call, uint4{}) : transfer(call, 0U);
    }
  }

  /// Makes the calls on a `GraphDef` or a `Recorder`. `then` gets what each returns.
  template <class Builder, class Then>
  void build(Builder& builder, const Then& then) const {
    for (const Call& call : calls) {
      const bool waits = call.kind == Call::Kind::waiting_kernel;
      const LaunchConfig config{.grid = elements / block, .block = block, .programmatic = waits};
      if (call.kind == Call::Kind::fill) {
        then([&] { return builder.fill(call.rows(call.to), std::byte{}); });
      } else if (call.kind == Call::Kind::copy) {
        then([&] { return builder.copy(call.rows(call.to), call.rows(call.from)); });
      } else {
        then([&] { return builder.launch(config, waits ? increment<true> : increment<false>, x); });
      }
    }
  }

  [[nodiscard]] GraphDef graph() const {
    const GraphDef g;
    std::optional<Node> last;
    build(g, [&](const auto& make) {
      const Node node = make();
      if (last) *last >> node;
      last = node;
    });
    return g;
  }

  Stream stream{gpu};
  Buffer<unsigned> x{gpu, std::vector(elements, 0U)};
  std::vector<Call> calls;
  std::size_t runs = 0;
};

using RawExec = std::shared_ptr<CUgraphExec_st>;

template <class Queue>
RawExec raw_exec(cudaStream_t stream, const Queue& queue) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t exec = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  queue();
  must(cudaStreamEndCapture(stream, &graph));
  must(cudaGraphInstantiate(&exec, graph));
  must(cudaGraphDestroy(graph));
  return {exec, cudaGraphExecDestroy};
}

/// Enters a contender whose `step` runs the chain and waits for it.
template <class Step>
void enter(Contest& contest, const char* name, Chain& chain, std::size_t steps, Step step) {
  contest.enter(name, [&chain, steps, step](Laps& laps) {
    const auto all = [&] {
      for (std::size_t i = 0; i < steps; ++i) step();
    };
    laps.time("step", all, steps);
    chain.runs += steps;
    chain.stream.sync();
  });
}

void enter_graph(Contest& contest, const char* name, Chain& chain, std::size_t steps, const GraphDef& graph) {
  const auto exec = std::make_shared<GraphExec>(graph.instantiate(gpu));
  enter(contest, name, chain, steps, [exec, &chain] {
    exec->launch(chain.stream);
    exec->wait();
  });
}

void enter_raw(Contest& contest, Chain& chain, std::size_t steps) {
  cudaStream_t s = chain.stream.native_handle();
  enter(contest, "raw", chain, steps, [s, exec = raw_exec(s, [&] { chain.queue(s); })] {
    must(cudaGraphLaunch(exec.get(), s));
    must(cudaStreamSynchronize(s));
  });
}

void run_and_check(Contest& contest, const Chain& chain) {
  contest.run();
  const auto kernels =
      std::ranges::count_if(chain.calls, [](const Call& call) { return call.kind < Call::Kind::fill; });
  const auto expected = static_cast<unsigned>(chain.runs * static_cast<std::size_t>(kernels));
  require(chain.x.to_vector(chain.stream) == std::vector(elements, expected),
          "every kernel runs once in a step");
}

void compare_all_ways(Contest& contest, Chain& chain) {
  const std::size_t steps = 1 + 400 / chain.calls.size();
  cudaStream_t s = chain.stream.native_handle();
  enter_graph(contest, "cudag", chain, steps, chain.graph());
  const GraphDef captured;
  captured.capture([&](cudaStream_t into) { chain.queue(into); });
  if (chain.calls.back().kind != Call::Kind::waiting_kernel)
    enter_graph(contest, "captured", chain, steps, captured);
  enter(contest, "typed", chain, steps, [&chain, recorder = std::make_shared<Recorder>(chain.stream)] {
    chain.build(*recorder, [](const auto& call) { call(); });
    recorder->submit();
    recorder->wait();
  });
  enter_raw(contest, chain, steps);
  enter(contest, "stream", chain, steps, [&chain, s] {
    chain.queue(s);
    must(cudaStreamSynchronize(s));
  });
  const Buffer<unsigned> done{Host{}, {0U}};
  const bool polls = chain.calls.back().kind == Call::Kind::copy;
  enter(contest, "by_hand", chain, steps,
        [=, exec = raw_exec(s, [&] { chain.queue_by_hand(s, done.data()); })] {
          volatile unsigned& word = *done.data();
          word = 0;
          must(cudaGraphLaunch(exec.get(), s));
          if (!polls) return must(cudaStreamSynchronize(s));
          constexpr unsigned long long most_spins = 1ULL << 32U;
          unsigned long long spins = 0;
          while (word == 0) require(++spins < most_spins, "the step ends");
        });
  run_and_check(contest, chain);
}

Call fill_of(std::size_t bytes) { return {Call::Kind::fill, Memory{gpu, bytes}, {}, bytes}; }
Call copy_of(Location to, Location from, std::size_t bytes) {
  return {Call::Kind::copy, Memory{to, bytes}, Memory{from, bytes}, bytes};
}

/// A fill or a copy of one layout and size, in turn with a small kernel.
void one_transfer(Contest& contest, const std::string& kind, const std::string& layout, std::size_t bytes) {
  constexpr std::size_t pitched_width = 1024;
  Call call{kind == "fill" ? Call::Kind::fill : Call::Kind::copy, {}, {}, bytes};
  if (layout == "pitched") {
    call.width = std::min(pitched_width, std::max<std::size_t>(bytes / 4, 1));
    call.height = std::max<std::size_t>(bytes / call.width, 2);
  }
  const std::size_t extent = call.pitch() * call.height;
  const auto on = [&](const char* host_kind) { return kind == host_kind ? Location{Host{}} : Location{gpu}; };
  call.to = Memory{on("download"), extent + 1}.slice(layout == "odd" ? 1 : 0, extent);
  if (kind != "fill") call.from = Memory{on("upload"), extent};
  Chain chain;
  chain.add(bytes > (1U << 20U) ? 2 : 20, {call, {}});
  enter_graph(contest, "cudag", chain, 2, chain.graph());
  enter_raw(contest, chain, 2);
  run_and_check(contest, chain);
}

/// Copies to and from the host on one branch, and a kernel that fills the device on another.
void beside_a_full_device(Contest& contest) {
  constexpr unsigned threads = 1024;
  constexpr long long cycles = 400'000;
  const unsigned blocks =
      gpu.multiprocessors() * gpu.attribute(cudaDevAttrMaxThreadsPerMultiProcessor) / threads;
  Chain chain;
  chain.add(10, {copy_of(gpu, Host{}, 4096), copy_of(Host{}, gpu, 4096)});
  const GraphDef g = chain.graph();
  g.launch({blocks, threads}, occupy, cycles);
  enter_graph(contest, "cudag", chain, 2, g);
  const NativeGraph native = g.to_native(gpu);
  cudaGraphExec_t made = nullptr;
  must(cudaGraphInstantiate(&made, native.native_handle()));
  enter(contest, "raw", chain, 2,
        [s = chain.stream.native_handle(), exec = RawExec{made, cudaGraphExecDestroy}] {
          must(cudaGraphLaunch(exec.get(), s));
          must(cudaStreamSynchronize(s));
        });
  run_and_check(contest, chain);
}

/// Four kernels, and then a number that the host reads into pageable memory.
void pageable_read_back(Contest& contest) {
  constexpr std::size_t steps = 50;
  Chain chain;
  chain.add(4, {{}});
  cudaStream_t s = chain.stream.native_handle();
  const Buffer<unsigned> first = chain.x.slice(0, 1);
  std::vector<unsigned> seen(1);
  const auto queue = [&](cudaStream_t into) {
    chain.queue(into);
    must(cudaMemcpyAsync(seen.data(), first.data(), sizeof(unsigned), cudaMemcpyDeviceToHost, into));
  };
  Recorder typed{chain.stream};
  enter(contest, "typed", chain, steps, [&] {
    chain.build(typed, [](const auto& call) { call(); });
    typed.copy(seen, first);
    typed.submit();
  });
  Recorder capturing{chain.stream};
  enter(contest, "intercept", chain, steps, [&] {
    capturing.capture(queue);
    capturing.submit();
  });
  GraphExec exec = chain.graph().instantiate(gpu);
  enter(contest, "to_vector", chain, steps, [&] {
    exec.launch(chain.stream);
    seen[0] = first.to_vector(chain.stream)[0];
  });
  enter(contest, "stream", chain, steps, [&] {
    queue(s);
    must(cudaStreamSynchronize(s));
  });
  run_and_check(contest, chain);
}

void read_a_word(Contest& contest) {
  constexpr std::size_t steps = 50;
  Chain chain;
  const Buffer<unsigned> first = chain.x.slice(0, 1);
  enter(contest, "to_vector", chain, steps,
        [&] { require(first.to_vector(chain.stream)[0] == 0, "it is read"); });
  enter(contest, "stream", chain, steps, [&, s = chain.stream.native_handle()] {
    unsigned seen = 1;
    must(cudaMemcpyAsync(&seen, first.data(), sizeof seen, cudaMemcpyDeviceToHost, s));
    must(cudaStreamSynchronize(s));
  });
  run_and_check(contest, chain);
}

/// Adds a benchmark of the chain that `describe` fills in.
template <class Describe>
void add_chain(const std::string& name, Describe describe) {
  add("step/" + name, Needs::gpu, [describe](Contest& contest) {
    Chain chain;
    describe(chain);
    compare_all_ways(contest, chain);
  });
}

const Suite suite{[](const Options& options) {
  for (const std::size_t bytes : {4, 256, 4096}) {
    add_chain("rounds/" + std::to_string(bytes), [bytes](Chain& chain) {
      chain.add(20, {copy_of(gpu, Host{}, bytes), fill_of(256), {}, {}, copy_of(Host{}, gpu, bytes)});
    });
  }
  add_chain("fills/plain", [](Chain& chain) { chain.add(100, {fill_of(4), {}}); });
  add_chain("fills/programmatic",
            [](Chain& chain) { chain.add(100, {fill_of(4), {.kind = Call::Kind::waiting_kernel}}); });
  for (const std::size_t kernels : {1, 3, 10}) {
    add_chain("read_back/" + std::to_string(kernels), [kernels](Chain& chain) {
      chain.add(1, {fill_of(4)});
      chain.add(kernels, {{}});
      chain.add(1, {copy_of(Host{}, gpu, 4)});
    });
  }
  add_chain("programmatic", [](Chain& chain) { chain.add(200, {{.kind = Call::Kind::waiting_kernel}}); });
  add("step/beside", Needs::gpu, beside_a_full_device);
  add("step/pageable", Needs::gpu, pageable_read_back);
  add("step/to_vector", Needs::gpu, read_a_word);
  if (options.quick) return;
  for (const std::string kind : {"fill", "device", "upload", "download"}) {
    for (const std::string layout : {"flat", "odd", "pitched"}) {
      for (const std::size_t bytes : {1, 4096, 65536, 1 << 20, 64 << 20}) {
        add("transfer/" + kind + '/' + layout + '/' + std::to_string(bytes), Needs::gpu,
            [=](Contest& contest) { one_transfer(contest, kind, layout, bytes); });
      }
    }
  }
}};

}  // namespace
}  // namespace bench
