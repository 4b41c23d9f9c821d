// Steps through a Recorder, against capturing the same stream code again and calling cudaGraphExecUpdate.

#include <malloc.h>

#include <cudag/cudag.hpp>
#include <numeric>
#include <random>

#include "driver.hpp"
#include "harness.hpp"

// The runtime's own call, which cudag-intercept does not see.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" cudaError_t __real_cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t);

namespace {

using namespace cudag;
using bench::Contest;
using bench::Laps;
using bench::require;

constexpr unsigned width = 32;

/// For the benchmarks of one route, which the default would leave when the stream is faster.
constexpr RecorderOptions always{.graphs = Graphs::always};

__global__ void add_scaled(unsigned* y, const unsigned* x, unsigned a, unsigned n) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

unsigned one_percent(unsigned count) { return std::max(count / 100, 1U); }

void must(cudaError_t status) { require(status == cudaSuccess, "a call of CUDA succeeds"); }

/// What one contender works on. The first `changed` kernels of step `t` add `t`, and the others 1.
struct Job {
  Job(unsigned kernel_count, unsigned changed_count) : kernels{kernel_count}, changed{changed_count} {}

  [[nodiscard]] unsigned factor(unsigned i) const { return i < changed ? t : 1; }

  void queue(cudaStream_t s) const {
    for (unsigned i = 0; i < kernels; ++i)
      add_scaled<<<1, width, 0, s>>>(y.data(), x.data(), factor(i), width);
  }

  void launch_undiverted(cudaStream_t s, unsigned a) const {
    std::tuple values{y.data(), x.data(), a, width};
    auto arguments = std::apply([](auto&... value) { return std::array<void*, 4>{&value...}; }, values);
    must(
        __real_cudaLaunchKernel(reinterpret_cast<const void*>(add_scaled), 1, width, arguments.data(), 0, s));
  }

  void queue_undiverted(cudaStream_t s) const {
    if (copies) must(cudaMemcpyAsync(x.data(), in.data(), in.size_bytes(), cudaMemcpyHostToDevice, s));
    for (unsigned i = 0; i < kernels; ++i) launch_undiverted(s, factor(i));
    if (copies) must(cudaMemcpyAsync(out.data(), y.data(), out.size_bytes(), cudaMemcpyDeviceToHost, s));
  }

  void record(Recorder& recorder) const {
    for (unsigned i = 0; i < kernels; ++i) recorder.launch({1, width}, add_scaled, y, x, factor(i), width);
  }

  /// Times `step` on an idle stream. Now and then, it times some back to back if that is wanted, and checks
  /// all steps so far.
  template <class F>
  void time(Laps& laps, const F& step) {
    constexpr unsigned queued = 8;
    const auto advance = [&] {
      ++t;
      sum += changed * t + (kernels - changed);
    };
    advance();
    laps.time("host", step);
    stream.sync();
    if (timed++ % 16 != 0) return;
    const auto in_a_row = [&] {
      for (unsigned i = 0; i < queued; ++i) {
        advance();
        step();
      }
      stream.sync();
    };
    if (whole_steps) laps.time("step", in_a_row, queued);
    require(y.to_vector(stream)[0] == sum, "the steps give the right sum");
  }

  unsigned kernels;
  unsigned changed;
  bool copies = false;
  bool whole_steps = false;
  unsigned timed = 0;
  unsigned t = 1;
  unsigned sum = 0;
  Stream stream{Device{0}};
  Buffer<unsigned> x{Device{0}, std::vector(width, 1U)};
  Buffer<unsigned> y{Device{0}, std::vector(width, 0U)};
  Buffer<unsigned> in{Host{}, std::vector(width, 1U)};
  Buffer<unsigned> out{Host{}, width};
};

using Queue = void (Job::*)(cudaStream_t) const;
using RawExec = std::shared_ptr<CUgraphExec_st>;

template <class Own, class Member>
cudaGraph_t captured(const Own& job, Member queue) {
  cudaGraph_t graph = nullptr;
  must(cudaStreamBeginCapture(job.stream.native_handle(), cudaStreamCaptureModeThreadLocal));
  (job.*queue)(job.stream.native_handle());
  must(cudaStreamEndCapture(job.stream.native_handle(), &graph));
  return graph;
}

RawExec instantiated(cudaGraph_t graph) {
  cudaGraphExec_t exec = nullptr;
  must(cudaGraphInstantiate(&exec, graph));
  return {exec, cudaGraphExecDestroy};
}

void enter_raw(Contest& contest, const char* name, const std::shared_ptr<Job>& job, Queue queue) {
  cudaGraph_t first = captured(*job, queue);
  const RawExec exec = instantiated(first);
  must(cudaGraphDestroy(first));
  contest.enter(name, [=](Laps& laps) {
    job->time(laps, [&] {
      cudaGraph_t graph = captured(*job, queue);
      cudaGraphExecUpdateResultInfo outcome{};
      must(cudaGraphExecUpdate(exec.get(), graph, &outcome));
      must(cudaGraphDestroy(graph));
      must(cudaGraphLaunch(exec.get(), job->stream.native_handle()));
    });
  });
}

/// `write(job, recorder)` makes the calls of a step.
template <class Write>
void enter_recorder(Contest& contest, const char* name, const std::shared_ptr<Job>& job, Write write,
                    const RecorderOptions& options = {}) {
  const auto recorder = std::make_shared<Recorder>(job->stream, options);
  const auto step = [=](Laps& laps) {
    job->time(laps, [&] {
      write(*job, *recorder);
      recorder->submit();
    });
  };
  // The contest's own warm-up is too short for several shapes to become known.
  Laps unused;
  for (unsigned i = 0; i < 12; ++i) step(unused);
  contest.enter(name, step);
}

void enter_capture(Contest& contest, const char* name, const std::shared_ptr<Job>& job, Queue queue,
                   const RecorderOptions& options = {}) {
  enter_recorder(
      contest, name, job,
      [queue](const Job& own, Recorder& recorder) {
        recorder.capture([&](cudaStream_t s) { (own.*queue)(s); });
      },
      options);
}

/// The least that a host can do, if it knows the nodes and which of them change.
void enter_by_hand(Contest& contest, const std::shared_ptr<Job>& job) {
  const std::shared_ptr<CUgraph_st> graph{captured(*job, &Job::queue), cudaGraphDestroy};
  const RawExec exec = instantiated(graph.get());
  std::size_t count = job->kernels;
  std::vector<cudaGraphNode_t> nodes(count);
  must(cudaGraphGetNodes(graph.get(), nodes.data(), &count));
  cudaFunction_t function = nullptr;
  must(cudaGetFuncBySymbol(&function, reinterpret_cast<void*>(add_scaled)));
  contest.enter("by_hand", [job, graph, exec, nodes, function](Laps& laps) {
    job->time(laps, [&] {
      std::tuple values{job->y.data(), job->x.data(), job->t, width};
      auto arguments = std::apply([](auto&... value) { return std::array<void*, 4>{&value...}; }, values);
      const CUDA_KERNEL_NODE_PARAMS params{function,         1,       1,       1,      width, 1, 1, 0,
                                           arguments.data(), nullptr, nullptr, nullptr};
      for (unsigned i = 0; i < job->changed; ++i)
        bench::cu::GraphExecKernelNodeSetParams(exec.get(), nodes[i], &params);
      must(cudaGraphLaunch(exec.get(), job->stream.native_handle()));
    });
  });
}

void speeds(Contest& contest, unsigned kernels, unsigned changed) {
  const auto job = [=] {
    auto made = std::make_shared<Job>(kernels, changed);
    made->whole_steps = true;
    return made;
  };
  enter_recorder(contest, "typed", job(), std::mem_fn(&Job::record));
  enter_recorder(contest, "patching", job(), std::mem_fn(&Job::record), {.device_patching = true});
  enter_capture(contest, "intercept", job(), &Job::queue);
  enter_capture(contest, "capture", job(), &Job::queue_undiverted, always);
  enter_raw(contest, "raw", job(), &Job::queue);
  enter_raw(contest, "raw_calls", job(), &Job::queue_undiverted);
  enter_by_hand(contest, job());
  contest.run();
}

void small_step(Contest& contest) {
  const auto job = [] {
    auto made = std::make_shared<Job>(5, 5);
    made->copies = true;
    return made;
  };
  enter_capture(contest, "capture", job(), &Job::queue_undiverted, always);
  enter_raw(contest, "raw_calls", job(), &Job::queue_undiverted);
  contest.run();
}

void shapes(Contest& contest, unsigned kernels) {
  for (const unsigned count : {4, 1}) {
    enter_recorder(contest, count == 1 ? "steady" : "four",
                   std::make_shared<Job>(kernels, one_percent(kernels)),
                   [count](const Job& job, Recorder& recorder) {
                     // Each shape has a fill at another place, so that every later call moves.
                     for (unsigned i = 0; i < job.kernels; ++i) {
                       if (i == job.kernels * (1 + 2 * (job.t % count)) / 10) recorder.fill(job.x, 1U);
                       recorder.launch({1, width}, add_scaled, job.y, job.x, job.factor(i), width);
                     }
                   });
  }
  contest.run();
}

/// Each step has one more kernel than the last, at a random place, and no two kernels are alike.
void gains(Contest& contest, unsigned kernels) {
  struct Growing : Job {
    explicit Growing(unsigned count) : Job{0, 0}, factors(count) {
      std::iota(factors.begin(), factors.end(), 1U);
    }

    void queue_all(cudaStream_t s) const {
      for (const unsigned a : factors) launch_undiverted(s, a);
    }

    std::vector<unsigned> factors;
    std::mt19937 random{1};
    std::shared_ptr<CUgraph_st> graph;
    RawExec exec;
  };
  // `start` gives what runs a step. So that the size stays near `kernels`, all begins again now and then.
  const auto enter = [&](const char* name, const auto& start) {
    contest.enter(name,
                  [=, job = std::shared_ptr<Growing>{}, step = std::function<void()>{}](Laps& laps) mutable {
                    if (!job || job->t > kernels / 8 + 4) {
                      step = nullptr;
                      job = std::make_shared<Growing>(kernels);
                      step = start(*job);
                    }
                    std::vector<unsigned>& factors = job->factors;
                    factors.insert(factors.begin() + job->random() % factors.size(), kernels + job->t);
                    job->sum += std::reduce(factors.begin(), factors.end());
                    job->time(laps, step);
                    job->exec.reset();
                    job->graph.reset();
                  });
  };
  for (const Reshaping reshaping : {Reshaping::adaptive, Reshaping::whole}) {
    enter(reshaping == Reshaping::whole ? "whole" : "typed", [reshaping](const Growing& job) {
      return [&job, recorder = std::make_shared<Recorder>(
                        job.stream, RecorderOptions{.reshaping = reshaping, .graphs = Graphs::always})] {
        for (const unsigned a : job.factors) recorder->launch({1, width}, add_scaled, job.y, job.x, a, width);
        recorder->submit();
      };
    });
  }
  enter("instantiate", [](Growing& job) {
    return [&job] {
      job.graph = {captured(job, &Growing::queue_all), cudaGraphDestroy};
      job.exec = instantiated(job.graph.get());
      must(cudaGraphLaunch(job.exec.get(), job.stream.native_handle()));
    };
  });
  contest.run();
}

void chains(Contest& contest) {
  constexpr unsigned chain_count = 8;
  constexpr unsigned kernels = 256;
  constexpr unsigned n = 8 * 256;
  const Stream stream{Device{0}};
  const Buffer<unsigned> x{Device{0}, std::vector(n, 1U)};
  const auto enter = [&](const char* name, const std::function<void(const Buffer<unsigned>&)>& step) {
    const Buffer<unsigned> y{Device{0}, std::vector(chain_count * n, 0U)};
    contest.enter(name, [=, steps = 0U](Laps& laps) mutable {
      // With many queued, the host's time is hidden.
      constexpr unsigned queued = 20;
      laps.time(
          "device",
          [&] {
            for (unsigned i = 0; i < queued; ++i) step(y);
            stream.sync();
          },
          queued);
      steps += queued;
      require(y.to_vector(stream).back() == steps * kernels / chain_count, "every kernel ran");
    });
  };
  for (const bool by_data : {true, false}) {
    const auto recorder = std::make_shared<Recorder>(stream, RecorderOptions{.order_by_data = by_data});
    enter(by_data ? "by_data" : "in_order", [=](const Buffer<unsigned>& y) {
      for (unsigned i = 0; i < kernels; ++i)
        recorder->launch({8, 256}, add_scaled, y.slice(std::size_t{i % chain_count} * n, n), x, 1U, n);
      recorder->submit();
    });
  }
  const auto by_hand = std::make_shared<GraphExec>(Device{0});
  enter("by_hand", [=](const Buffer<unsigned>& y) {
    if (by_hand->empty()) {
      const GraphDef g;
      std::vector<Node> nodes;
      for (unsigned i = 0; i < kernels; ++i) {
        nodes.push_back(
            g.launch({8, 256}, add_scaled, y.slice(std::size_t{i % chain_count} * n, n), x, 1U, n));
        if (i >= chain_count) nodes[i - chain_count] >> nodes[i];
      }
      by_hand->update(g);
    }
    by_hand->launch(stream);
  });
  contest.run();
}

/// A step of one kernel, with and without each watch.
void watches(Contest& contest) {
  const auto capturing = [](bool watch) {
    return [watch](const Job& job, Recorder& recorder) {
      recorder.capture({.watch_default_stream = watch}, [&](cudaStream_t s) { job.queue_undiverted(s); });
    };
  };
  const auto job = [] { return std::make_shared<Job>(1, 1); };
  enter_recorder(contest, "watched", job(), capturing(true), always);
  enter_recorder(contest, "default_unwatched", job(), capturing(false), always);
  enter_recorder(contest, "own_unwatched", job(), capturing(true),
                 {.watch_stream = false, .graphs = Graphs::always});
  contest.run();
}

/// How much more memory is in use after all the steps than after a tenth of them.
void growth(Contest& contest, unsigned steps) {
  const Job job{2, 1};
  Recorder recorder{job.stream};
  const auto in_use = [&] {
    job.stream.sync();
    std::size_t free = 0;
    std::size_t all = 0;
    must(cudaMemGetInfo(&free, &all));
    const struct mallinfo2 heap = mallinfo2();
    return std::array{static_cast<double>(heap.uordblks + heap.hblkhd), static_cast<double>(all - free)};
  };
  const auto task = [](cudaStream_t s, unsigned* y, const unsigned* x, unsigned a) {
    add_scaled<<<1, width, 0, s>>>(y, x, a, width);
  };
  std::array<double, 2> early{};
  std::array<double, 2> midway{};
  unsigned sum = 0;
  for (unsigned t = 1; t <= steps; ++t) {
    recorder.launch({1, width}, add_scaled, job.y, job.x, t, width);
    sum += t;
    if (t % 10 == 0) {
      recorder.stream_task(task, job.y, job.x, t);
      recorder.capture([&](cudaStream_t s) { job.queue_undiverted(s); });
      sum += t + 2;
    }
    // The bits of a number that never comes back give the shape.
    for (unsigned bit = 0; t % 100 == 0 && bit < 16; ++bit) {
      const Buffer<unsigned> fresh{job.stream, width};
      (t / 100 >> bit & 1U) != 0 ? recorder.fill(fresh, 1U) : recorder.copy(fresh, job.x);
    }
    recorder.submit();
    if (t == steps / 10) early = in_use();
    if (t == steps / 2) midway = in_use();
  }
  const std::array late = in_use();
  require(job.y.to_vector(job.stream)[0] == sum, "the steps give the right sum");
  contest.note("bytes", late[0] - early[0]);
  contest.note("second_half_bytes", late[0] - midway[0]);
  contest.note("device_bytes", late[1] - early[1]);
}

const bench::Suite suite{[](const bench::Options& options) {
  constexpr bench::Needs gpu = bench::Needs::gpu;
  const auto n = static_cast<unsigned>(options.smallest());
  const std::string size = std::to_string(n);
  bench::add("record/step/" + size + "/1%", gpu,
             [n](Contest& contest) { speeds(contest, n, one_percent(n)); });
  bench::add("record/step/" + size + "/100%", gpu, [n](Contest& contest) { speeds(contest, n, n); });
  bench::add("record/small/5", gpu, small_step);
  bench::add("record/watch", gpu, watches);
  bench::add("record/shapes/" + size, gpu, [n](Contest& contest) { shapes(contest, n); });
  for (const std::size_t kernels : options.sizes_up_to(10'000)) {
    bench::add("record/gains/" + std::to_string(kernels), gpu,
               [kernels](Contest& contest) { gains(contest, static_cast<unsigned>(kernels)); });
  }
  bench::add("record/chains/256", gpu, chains);
  if (!options.quick) bench::add("record/million", gpu, [](Contest& contest) { growth(contest, 1'000'000); });
}};

}  // namespace
