// A recorder with default options, which moves between the stream, batches and execs by what it measures.

#include <random>

#include "record/step_kernels.hpp"

namespace cudag::test::steps {
namespace {

template <unsigned Factor>
__global__ void fold_in(unsigned* x, unsigned value) {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
  if (blockIdx.x == 0) *x = *x * Factor + value;
}

__global__ void add_late(unsigned* x) {
  for (const long long start = clock64(); clock64() - start < 2'000'000;) {
  }
  ++*x;
}

__global__ void fold_shape(unsigned* x) {
  unsigned shared_bytes = 0;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared_bytes));
  if (blockIdx.x + threadIdx.x == 0) *x = *x * 7 + gridDim.x + 8 * blockDim.x + shared_bytes;
}

/// A number that depends on every kernel and on their order, beside the host's own.
struct Folding {
  void fold(unsigned value) {
    value % 2 == 0 ? recorder.launch({1 + value % 5, 1}, fold_in<3>, x, value)
                   : recorder.launch({}, fold_in<5>, x, value);
    expect(value);
  }
  void queue(cudaStream_t s, unsigned value) {
    cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization, .pad = {}, .val = {}};
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{1, 1, 0, s, &early, value % 3 == 0 && has_clusters() ? 1U : 0U};
    cudaLaunchKernelEx(&config, value % 2 == 0 ? fold_in<3> : fold_in<5>, x.data(), value);
  }
  void expect(unsigned value) { expected = expected * (value % 2 == 0 ? 3 : 5) + value; }
  [[nodiscard]] bool is_right() const { return x.to_vector(stream)[0] == expected; }

  Stream stream{place()};
  Words x = filled(1, 0U);
  unsigned expected = 0;
  Recorder recorder{stream};
};

}  // namespace

TEST_CASE_METHOD(Folding, "steps that never repeat get no exec, and start before submit", "[gpu]") {
  const bool captures = GENERATE(false, true);
  for (unsigned step = 0, value = 1; step < 12; ++step) {
    const auto next = [&] { return (value = value * 1664525U + 1013904223U) >> 8U; };
    const unsigned calls = 700 + step;
    if (captures) {
      recorder.capture([&](cudaStream_t s) {
        for (unsigned i = 0; i < calls; ++i) {
          const unsigned one = next();
          queue(s, one);
          expect(one);
        }
      });
    }
    for (unsigned i = 0; !captures && i < calls; ++i) fold(next());
    const UpdateReport report = recorder.submit();
    CHECK(report.route == Route::direct);
    CHECK_FALSE(report.reason.empty());
    REQUIRE(is_right());
  }
  CHECK(recorder.stats().cache.size == 0);
}

TEST_CASE_METHOD(Folding, "a step that was recorded has a graph, although it ran in the stream", "[gpu]") {
  const unsigned calls = GENERATE(1U, 100U);
  for (unsigned i = 0; i < calls; ++i) fold(i);
  REQUIRE(recorder.submit().route == Route::direct);
  REQUIRE(is_right());
  recorder.graph().instantiate().launch(stream);
  for (unsigned i = 0; i < calls; ++i) expect(i);
  CHECK(is_right());

  Recorder direct{stream, {.graphs = Graphs::never}};
  direct.fill(x, 0U);
  direct.submit();
  check_refused(Errc::unsupported, {"Graphs::always"}, [&] { static_cast<void>(direct.graph()); });
}

TEST_CASE_METHOD(Folding, "a long loop of one step is right under every way that the recorder takes",
                 "[gpu]") {
  const unsigned calls = GENERATE(2U, 40U, 1200U);
  const Words other = filled(4, 0U);
  const unsigned steps = sanitized() ? 30 : 60 + 2000 / calls;
  for (unsigned step = 0; step < steps; ++step) {
    fold(2 * step);
    recorder.capture([&](cudaStream_t s) {
      for (unsigned i = 0; i < calls; ++i) {
        queue(s, i + 6 * step);
        expect(i + 6 * step);
        if (i % 20 == 7) cudaMemsetAsync(other.data(), 0, 4, s);
      }
    });
    recorder.submit();
    if (step % 8 == 0) REQUIRE(is_right());
  }
  CHECK(is_right());
  const RecorderStats stats = recorder.stats();
  CHECK(stats.direct > 0);
  CHECK((intercepted ? stats.captured : stats.diverted) == 0);
  CHECK(stats.captured + stats.diverted >= calls);
}

TEST_CASE_METHOD(Folding, "random steps of one or two launches are right, also while they are relayed",
                 "[gpu]") {
  std::minstd_rand random{GENERATE(range(1U, 13U))};
  const auto choose = [&](unsigned n) { return static_cast<unsigned>(random() % n); };
  const unsigned launches = 1 + choose(2);
  const auto launch = [&](cudaStream_t s, unsigned value) {
    value % 2 == 0 ? fold_in<3><<<1, 1, 0, s>>>(x.data(), value)
                   : fold_in<5><<<1, 1, 0, s>>>(x.data(), value);
    expect(value);
  };
  const auto launch_oddly = [&](cudaStream_t s, unsigned value) {
    const unsigned how = choose(6);
    if (how == 0) {
      const unsigned blocks = 1 + choose(7);
      const unsigned threads = 1 + choose(3);
      const unsigned shared_bytes = 64 * choose(3);
      fold_shape<<<blocks, threads, shared_bytes, s>>>(x.data());
      expected = expected * 7 + blocks + 8 * threads + shared_bytes;
    } else if (how == 1) {
      must(cudaMemsetAsync(x.data(), 0, sizeof(unsigned), s));
      expected = 0;
      launch(s, value);
    } else if (how == 2) {
      queue(s, value);
      expect(value);
    } else if (how == 3) {
      fold_in<3><<<1, 4096, 0, s>>>(x.data(), value);
      CHECK(cudaGetLastError() != cudaSuccess);
    } else if (how == 4) {
      cudaGraph_t own = nullptr;
      std::size_t nodes = 0;
      must(cudaStreamBeginCapture(s, cudaStreamCaptureModeThreadLocal));
      fold_in<3><<<1, 1, 0, s>>>(x.data(), value);
      must(cudaStreamEndCapture(s, &own));
      must(cudaGraphGetNodes(own, nullptr, &nodes));
      must(cudaGraphDestroy(own));
      CHECK(nodes == 1);
    } else {
      launch(s, value);
      CHECK(is_right());
    }
  };

  unsigned relayed = 0;
  for (unsigned step = 0; step < (sanitized() ? 50U : 1000U) && relayed < 100; ++step) {
    recorder.capture([&](cudaStream_t s) {
      cudaStreamCaptureStatus status{};
      must(cudaStreamIsCapturing(s, &status));
      for (unsigned i = 0; i < launches; ++i) {
        // Some of those launches would fail a capture.
        const bool is_odd = status == cudaStreamCaptureStatusNone && choose(5) == 0;
        is_odd ? launch_oddly(s, choose(1000)) : launch(s, choose(1000));
      }
    });
    relayed += recorder.submit().reason.find("too short") != std::string::npos ? 1 : 0;
    if (choose(8) == 0) REQUIRE(is_right());
  }
  CHECK(is_right());
  if (!sanitized()) CHECK((relayed > 0) == intercepted);
}

TEST_CASE_METHOD(Folding, "a cluster size that is set between two steps does not drop a step with a replay",
                 "[gpu]") {
  SKIP_IF(!has_clusters(), "the device has no clusters");
  for (unsigned step = 0; step < 8; ++step) {
    if (step == 5) {
      must(cudaFuncSetAttribute(fold_in<11>, cudaFuncAttributeRequiredClusterWidth, 2));
      must(cudaFuncSetAttribute(fold_in<11>, cudaFuncAttributeRequiredClusterHeight, 1));
      must(cudaFuncSetAttribute(fold_in<11>, cudaFuncAttributeRequiredClusterDepth, 1));
    }
    recorder.launch({4, 1}, fold_in<11>, x, step);
    expected = expected * 11 + step;
    if (step > 0) {
      recorder.replay(1, [&](cudaStream_t s) { queue(s, 1); });
      expect(1);
    }
    recorder.submit();
  }
  CHECK(is_right());
}

TEST_CASE("under Graphs::never, calls run at once and cannot be discarded", "[gpu]") {
  const Stream stream{place()};
  const Words x = filled(1, 0U);
  Recorder recorder{stream, {.graphs = Graphs::never}};
  for (unsigned step = 1; step < 4; ++step) {
    recorder.fill(x, step);
    recorder.launch({}, fold_in<10>, x, 7U);
    CHECK(first_of(x) == step * 10 + 7);
    std::vector<unsigned> seen(1);
    recorder.copy(seen, x);
    CHECK(seen[0] == step * 10 + 7);
    recorder.capture([&](cudaStream_t s) {
      fold_in<10><<<1, 1, 0, s>>>(x.data(), 8);
      CHECK(first_of(x) == step * 100 + 78);
      fold_in<10><<<1, 1, 0, s>>>(x.data(), 9);
    });
    if (step == 2) {
      check_refused(Errc::unsupported, {"launched"}, [&] { recorder.discard(); });
    } else {
      CHECK(recorder.submit().route == Route::direct);
    }
    CHECK(first_of(x) == step * 1000 + 789);
  }
}

TEST_CASE("a read without a stream waits for a direct step, also once its stream or its recorder has gone",
          "[gpu]") {
  const Words x = filled(1, 0U);
  cudaStream_t raw = nullptr;
  REQUIRE(cudaStreamCreateWithFlags(&raw, cudaStreamNonBlocking) == cudaSuccess);
  const Stream stream = GENERATE(true, false) ? Stream{raw} : Stream{place(), {.non_blocking = true}};
  const int ending = GENERATE(0, 1, 2, 3, 4);
  std::optional<Recorder> recorder{std::in_place, stream, RecorderOptions{.graphs = Graphs::never}};
  Recorder other{stream, always};
  for (int step = 0; step < 2; ++step) {
    recorder->capture([&](cudaStream_t s) { add_late<<<1, 1, 0, s>>>(x.data()); });
    recorder->submit();
  }
  if (ending == 1) cudaStreamDestroy(std::exchange(raw, nullptr));
  if (ending == 2) recorder.reset();
  if (ending == 3) recorder->wait();
  if (ending == 4) other.fill(Words{Host{}, 1}, 0U);
  CHECK(first_of(x) == 2);
  other.discard();
  if (raw != nullptr) cudaStreamDestroy(raw);
}

TEST_CASE_METHOD(Folding, "a copy to pageable memory has been made when its call returns", "[gpu]") {
  for (unsigned step = 0; step < 40; ++step) {
    for (unsigned i = 0; i < 20; ++i) fold(i);
    std::array<unsigned, 1> seen{};
    recorder.copy(seen, x);
    CHECK(seen[0] == expected);
    recorder.submit();
  }
}

TEST_CASE_METHOD(Folding, "code that works only in a capture is captured at every step", "[gpu]") {
  cudaEvent_t event = nullptr;
  REQUIRE(cudaEventCreate(&event) == cudaSuccess);
  for (unsigned step = 0; step < 40; ++step) {
    fold(step);
    recorder.submit();
    if (step < 5) continue;
    recorder.capture([&](cudaStream_t s) {
      queue(s, 2);
      return cudaEventRecordWithFlags(event, s, cudaEventRecordExternal);
    });
    expect(2);
    recorder.submit();
    REQUIRE(cudaEventSynchronize(event) == cudaSuccess);
  }
  CHECK(is_right());
  CHECK(cudaEventDestroy(event) == cudaSuccess);
}

TEST_CASE_METHOD(Folding, "replay calls its function only until the key's work is known", "[gpu]") {
  const Graphs graphs = GENERATE(Graphs::adaptive, Graphs::always, Graphs::never);
  recorder = Recorder{stream, {.graphs = graphs}};
  unsigned calls = 0;
  const auto replay = [&](const auto& key, unsigned value) {
    fold(1);
    recorder.replay(key, [&](cudaStream_t s) {
      ++calls;
      queue(s, value);
    });
    expect(value);
    fold(4);
    recorder.submit();
  };
  const auto calls_in = [&](unsigned rounds) {
    calls = 0;
    for (unsigned round = 0; round < rounds; ++round) {
      replay(1, 10);
      replay(1U, 11);
      replay(std::string{"one"}, 12);
    }
    CHECK(is_right());
    return calls;
  };
  const unsigned each = graphs == Graphs::never ? 5 : graphs == Graphs::always ? 1 : 2;
  CHECK(calls_in(5) == 3 * each);
  if (graphs == Graphs::never) return;
  CHECK(calls_in(5) == 0);
  recorder.forget(1U);
  recorder.forget(2);
  CHECK(calls_in(5) == each);
  recorder.forget_all();
  CHECK(calls_in(5) == 3 * each);
}

TEST_CASE_METHOD(Folding, "cache_bytes bounds the execs of keys and of steps", "[gpu]") {
  recorder = Recorder{stream, {.graphs = Graphs::always, .cache_bytes = std::size_t{20} << 20U}};
  for (unsigned step = 0; step < 60; ++step) {
    const unsigned calls = 300 + step % 20;
    if (step % 2 == 0) {
      recorder.replay(calls, [&](cudaStream_t s) {
        for (unsigned i = 0; i < calls; ++i) queue(s, i);
      });
    }
    for (unsigned i = 0; i < calls; ++i) step % 2 == 0 ? expect(i) : fold(i);
    recorder.submit();
    CHECK(recorder.stats().cache.size <= 4);
  }
  CHECK(is_right());
}

TEST_CASE_METHOD(Folding, "replay refuses work that it could not repeat", "[gpu]") {
  recorder = Recorder{stream, always};
  const std::vector<unsigned> source{1};
  check_refused(Errc::capture, {"pageable"}, [&] {
    recorder.replay(
        0, [&](cudaStream_t s) { cudaMemcpyAsync(x.data(), source.data(), 4, cudaMemcpyDefault, s); });
  });
  check_refused(Errc::capture, {"leaves memory allocated"}, [&] {
    void* memory = nullptr;
    recorder.replay(0, [&](cudaStream_t s) { cudaMallocAsync(&memory, 4, s); });
  });
  fold(2);
  recorder.submit();
  CHECK(is_right());
}

}  // namespace cudag::test::steps
