// Whole loops through a Recorder with default options, from their first step on, against the same loop in a
// stream.

#include <malloc.h>

#include <algorithm>
#include <cudag/cudag.hpp>
#include <map>

#include "harness.hpp"

// The runtime's own call, which cudag-intercept does not see, as it does not see a library's.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" cudaError_t __real_cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t);

namespace bench {
namespace {

using namespace cudag;

void must(cudaError_t status) { require(status == cudaSuccess, "a call of CUDA succeeds"); }

template <unsigned Kind>
__global__ void fold(unsigned* x, unsigned value, long long cycles) {
  for (const long long start = clock64(); cycles > 0 && clock64() - start < cycles;) {
  }
  if (blockIdx.x + threadIdx.x == 0) *x = *x * (3 + 2 * Kind) + value;
}

constexpr std::array kernels{fold<0>, fold<1>, fold<2>, fold<3>};

/// What changes from step to step.
enum class Change : unsigned char { nothing, arguments, everything };

struct Loop {
  struct Call {
    unsigned kind;
    unsigned blocks;
    unsigned value;
  };

  /// With `Change::everything`, no step has the kernels, the grids or the length of another.
  template <class Launch>
  void for_each_call(unsigned step, const Launch& launch) const {
    unsigned random = step * 2654435761U + 1;
    const unsigned count = calls + (change == Change::everything && calls > 2 ? step % 3 : 0);
    for (unsigned i = 0; i < count; ++i) {
      random = random * 1664525U + 1013904223U;
      if (change == Change::everything) {
        launch(Call{random >> 30U, 1 + (random >> 20U & 15U), random});
      } else {
        launch(Call{i % 4, 1, change == Change::arguments ? step : i});
      }
    }
  }

  /// `library_share` of each ten launches are a library's, which takes the host a few microseconds to choose.
  void queue(unsigned step, cudaStream_t s, unsigned library_share) const {
    unsigned i = 0;
    for_each_call(step, [&](Call call) {
      unsigned* word = x.data();
      long long length = cycles;
      if (i++ % 10 >= library_share)
        return kernels[call.kind]<<<call.blocks, 32, 0, s>>>(word, call.value, length);
      for (const auto end = Laps::Clock::now() + library_time;
           library_time.count() > 0 && Laps::Clock::now() < end;) {
      }
      std::array<void*, 3> arguments{&word, &call.value, &length};
      must(__real_cudaLaunchKernel(reinterpret_cast<const void*>(kernels[call.kind]), call.blocks, 32,
                                   arguments.data(), 0, s));
    });
  }

  void record(unsigned step, Recorder& recorder) const {
    for_each_call(step, [&](Call call) {
      recorder.launch({call.blocks, 32}, kernels[call.kind], x, call.value, cycles);
    });
  }

  /// Enters a contender. `start` is called for each run of the loop, and gives the function of a step.
  template <class Start>
  void enter(Contest& contest, const char* name, Start start) const {
    contest.enter(name, [this, start](Laps& laps) {
      x.assign({0U}, stream);
      double worst = 0;
      const auto all = [&] {
        auto step = start();
        auto before = Laps::Clock::now();
        for (unsigned t = 0; t < steps; ++t) {
          step(t);
          if (!waits) continue;
          must(cudaStreamSynchronize(stream.native_handle()));
          const auto now = Laps::Clock::now();
          worst = std::max(
              worst, std::chrono::duration<double, std::micro>{now - std::exchange(before, now)}.count());
        }
        must(cudaStreamSynchronize(stream.native_handle()));
      };
      laps.time("step", all, steps);
      if (waits) laps.record("worst", worst);
      unsigned expected = 0;
      for (unsigned t = 0; t < steps; ++t)
        for_each_call(t, [&](Call call) { expected = expected * (3 + 2 * call.kind) + call.value; });
      require(x.to_vector(stream)[0] == expected, "the loop gives the right result");
    });
  }

  void enter_capture(Contest& contest, const char* name, unsigned library_share) const {
    enter(contest, name, [=, this] {
      return [=, this, recorder = Recorder{stream}](unsigned t) mutable {
        recorder.capture([&](cudaStream_t s) { queue(t, s, library_share); });
        recorder.submit();
      };
    });
  }

  void enter_stream(Contest& contest, unsigned library_share) const {
    enter(contest, "stream",
          [=, this] { return [=, this](unsigned t) { queue(t, stream.native_handle(), library_share); }; });
  }

  /// Captures each step, and updates one exec from it, or instantiates if the driver refuses.
  void enter_raw(Contest& contest, unsigned library_share) const {
    enter(contest, "raw", [=, this] {
      return [=, this, exec = std::shared_ptr<CUgraphExec_st>{}](unsigned t) mutable {
        cudaStream_t s = stream.native_handle();
        cudaGraph_t graph = nullptr;
        cudaGraphExecUpdateResultInfo info{};
        must(cudaStreamBeginCapture(s, cudaStreamCaptureModeThreadLocal));
        queue(t, s, library_share);
        must(cudaStreamEndCapture(s, &graph));
        if (!exec || cudaGraphExecUpdate(exec.get(), graph, &info) != cudaSuccess) {
          static_cast<void>(cudaGetLastError());
          cudaGraphExec_t made = nullptr;
          must(cudaGraphInstantiate(&made, graph));
          exec = {made, cudaGraphExecDestroy};
        }
        must(cudaGraphLaunch(exec.get(), s));
        must(cudaGraphDestroy(graph));
      };
    });
  }

  unsigned calls = 1;
  unsigned steps = 1;
  Change change = Change::nothing;
  bool waits = false;
  long long cycles = 0;
  std::chrono::microseconds library_time{};
  Stream stream{Device{0}};
  Buffer<unsigned> x{Device{0}, 1};
};

void every_way(Contest& contest, unsigned calls, Change change, bool waits) {
  const Loop loop{calls, std::clamp(20'000 / calls, 3U, 1'500U), change, waits};
  loop.enter(contest, "typed", [&] {
    return [&, recorder = Recorder{loop.stream}](unsigned t) mutable {
      loop.record(t, recorder);
      recorder.submit();
    };
  });
  loop.enter_capture(contest, "intercept", 0);
  loop.enter_capture(contest, "capture", 10);
  loop.enter_stream(contest, 0);
  if (calls <= 1000) loop.enter_raw(contest, 0);
  contest.run_exactly(calls > 1000 ? 1 : 3, 1);
}

/// Long steps in which some launches are a library's, and for which the host waits.
void with_library(Contest& contest, unsigned library_share, long long cycles) {
  const Loop loop{400, 80, Change::arguments, true, cycles, std::chrono::microseconds{3}};
  loop.enter_capture(contest, "intercept", library_share);
  loop.enter_stream(contest, library_share);
  loop.enter_raw(contest, library_share);
  contest.run_exactly(2, 1);
}

void known_keys(Contest& contest) {
  constexpr unsigned keys = 32;
  const Loop loop{500, 1, Change::arguments};
  cudaStream_t s = loop.stream.native_handle();
  const auto enter = [&](const char* name, auto step) {
    for (unsigned t = 0; t < 3 * keys; ++t) step(t % keys);
    contest.enter(name, [=, &loop, t = 0U](Laps& laps) mutable {
      loop.stream.sync();
      laps.time("host", [&] { step(++t * 7 % keys); });
    });
  };
  Recorder recorder{loop.stream};
  enter("replay", [&](unsigned key) {
    recorder.replay(key, [&](cudaStream_t into) { loop.queue(key, into, 0); });
    recorder.submit();
  });
  std::map<unsigned, std::shared_ptr<CUgraphExec_st>> execs;
  enter("raw", [&](unsigned key) {
    auto& exec = execs[key];
    if (!exec) {
      cudaGraph_t graph = nullptr;
      cudaGraphExec_t made = nullptr;
      must(cudaStreamBeginCapture(s, cudaStreamCaptureModeThreadLocal));
      loop.queue(key, s, 0);
      must(cudaStreamEndCapture(s, &graph));
      must(cudaGraphInstantiate(&made, graph));
      must(cudaGraphDestroy(graph));
      exec = {made, cudaGraphExecDestroy};
    }
    must(cudaGraphLaunch(exec.get(), s));
  });
  contest.run();
  loop.stream.sync();
}

/// How much the heap grows from the third to the eighth step, each with one call more than the last.
void growing_steps(Contest& contest) {
  Loop loop{100'000};
  Recorder recorder{loop.stream};
  std::array<double, 8> heap{};
  for (unsigned t = 0; t < heap.size(); ++t, ++loop.calls) {
    loop.record(t, recorder);
    recorder.submit();
    loop.stream.sync();
    const struct mallinfo2 now = mallinfo2();
    heap[t] = static_cast<double>(now.uordblks + now.hblkhd);
  }
  contest.note("bytes", heap.back() - heap[2]);
}

const Suite suite{[](const Options& options) {
  for (const unsigned calls : {1, 2, 8, 32, 1'000, 100'000}) {
    for (const auto& [changed, change] : {std::pair{"same", Change::nothing},
                                          {"arguments", Change::arguments},
                                          {"new", Change::everything}}) {
      for (const bool waits : {true, false}) {
        if (options.quick && (calls > 1000 || change == Change::nothing)) continue;
        add("loop/" + std::to_string(calls) + '/' + changed + (waits ? "/waits" : "/runs_ahead"), Needs::gpu,
            [=, change = change](Contest& contest) { every_way(contest, calls, change, waits); });
      }
    }
  }
  for (const unsigned share : {5, 10}) {
    for (const long long microseconds : {0, 5}) {
      constexpr long long cycles_per_microsecond = 1'900;
      add("loop/library/" + std::to_string(10 * share) + "%/" + std::to_string(microseconds), Needs::gpu,
          [=](Contest& contest) { with_library(contest, share, microseconds * cycles_per_microsecond); });
    }
  }
  add("loop/replay", Needs::gpu, known_keys);
  add("loop/growing", Needs::gpu, growing_steps);
}};

}  // namespace
}  // namespace bench
