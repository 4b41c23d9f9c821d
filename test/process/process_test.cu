// Cases that need a process of their own: process_test [--gpu] CASE. The exit status is the result.

#include <cuda_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <cudag/cudag.hpp>
#include <map>
#include <string>
#include <string_view>
#include <thread>

#include "process/child.hpp"
#include "support/functors.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__global__ void trap() { __trap(); }
__global__ void add_one(unsigned* out) { ++*out; }

template <class F>
bool refused(Errc code, std::string_view part, const F& action) {
  try {
    action();
  } catch (const Error& error) {
    std::puts(error.what());
    return error.code() == code && std::string_view{error.what()}.find(part) != std::string_view::npos;
  }
  return false;
}

struct Busy {
  explicit Busy(Location where) : stream{where}, exec{where}, out{where, 1} {
    const auto scratch = graph.allocate<unsigned>(1);
    scratch.node() >> graph.for_each(1, Add{}, out, 1) >> graph.host([text = std::string(100, 'x')] {
      std::this_thread::sleep_for(std::chrono::milliseconds{text.size() / 100});
    });
    exec.update(graph);
    for (int i = 0; i < 100; ++i) exec.launch(stream);
  }

  Stream stream;
  GraphDef graph;
  GraphExec exec;
  Buffer<unsigned> out;
};

std::optional<Busy> outlives_main;

bool return_with_work_queued(Location where) {
  outlives_main.emplace(where);
  static const Busy made_late{where};
  const Busy local{where};
  return true;
}

bool exit_with_work_queued(Location where) {
  const Busy local{where};
  std::exit(0);  // NOLINT(concurrency-mt-unsafe): exiting under running threads is the case.
}

/// Waits for what `main` queued, launches once more, and checks that every host node ran.
struct Flusher {
  ~Flusher() {
    stream.sync();
    exec->launch(stream);
    stream.sync();
    if (calls != launches + 1) std::_Exit(1);
  }

  static constexpr int launches = 20;
  Stream stream;
  std::optional<GraphExec> exec = {};
  int calls = 0;
};

bool launch_from_a_static(Location where) {
  static Flusher flusher{Stream{where}};
  const GraphDef g;
  g.host([] {
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
    ++flusher.calls;
  });
  flusher.exec = g.instantiate(where);
  for (int i = 0; i < Flusher::launches; ++i) flusher.exec->launch(flusher.stream);
  return true;
}

bool kernel_fault(Location where) {
  const Stream stream{where};
  const GraphDef g;
  const auto fill = g.fill(Buffer<unsigned>{where, 1}, 1U);
  const Node faulting = g.launch({}, trap);
  fill >> faulting >> g.host([] {}) >> g.fill(Buffer<unsigned>{where, 1}, 1U);
  // A first launch that works makes `wait` poll for the second.
  faulting.set_enabled(false);
  GraphExec exec = g.instantiate(where);
  exec.launch(stream);
  exec.wait();
  faulting.set_enabled(true);
  exec.launch(g, stream);
  const Event after = stream.record();
  const bool synced = refused(Errc::driver, "CUDA_ERROR_LAUNCH_FAILED", [&] { exec.wait(); }) &&
                      refused(Errc::driver, "CUDA_ERROR_LAUNCH_FAILED", [&] { stream.sync(); });
  fill.set_value(2U);
  g.join();
  return synced && refused(Errc::driver, "LAUNCH_FAILED", [&] { after.sync(); }) &&
         refused(Errc::driver, "LAUNCH_FAILED", [&] { exec.launch(stream); }) &&
         refused(Errc::driver, "LAUNCH_FAILED", [&] { exec.update(g); });
}

bool full_device(Location where) {
  std::size_t free = 0;
  std::size_t total = 0;
  cudaMemGetInfo(&free, &total);
  const Stream stream{where};
  const GraphDef g;
  g.allocate<std::byte>(total + (std::size_t{1} << 30));
  const bool both = refused(Errc::driver, "OUT_OF_MEMORY", [&] { Buffer<std::byte>{where, total + 1}; }) &&
                    refused(Errc::driver, "OUT_OF_MEMORY", [&] {
                      g.instantiate(where).launch(stream);
                      stream.sync();
                    });
  return both && Buffer<int>{where, {3}}.to_vector(stream)[0] == 3;
}

bool first_use_in_a_capture(Location where) {
  unsigned* count = nullptr;
  cudaStream_t captured = nullptr;
  cudaMalloc(&count, sizeof *count);
  cudaStreamCreateWithFlags(&captured, cudaStreamNonBlocking);
  cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal);
  add_one<<<1, 1, 0, captured>>>(count);
  bool right = false;
  {
    const Stream stream{where};
    const Buffer<unsigned> out{where, {0U}};
    const Buffer<double> pinned{Host{}, 4};
    const Buffer<double> ordered{stream, 4};
    const Param<unsigned> amount{1};
    const GraphDef g;
    const auto scratch = g.allocate<double>(4);
    const auto queue = [](cudaStream_t s, unsigned* p, double* /*scratch*/) { add_one<<<1, 1, 0, s>>>(p); };
    scratch.node() >> g.fill(scratch, 2.0) >> g.copy(pinned, scratch) >> g.for_each(1, Add{}, out, amount) >>
        g.capture(queue, out, scratch) >> g.stream_task(queue, out, scratch) >> g.if_then(g.condition()) >>
        g.record(Event{}) >> g.host([] {});
    GraphExec exec = g.instantiate(where, {.device_patching = true, .upload = true});
    amount.set(5);
    exec.update(g);
    exec.launch(stream);
    const Event done = stream.record();
    static_cast<void>(done.ready());
    done.sync();
    right = out.to_vector(stream)[0] == 7 && exec.take(scratch).to_vector()[3] == 2.0;
    trim_graph_memory();
  }
  cudaGraph_t graph = nullptr;
  const cudaError_t ended = cudaStreamEndCapture(captured, &graph);
  std::printf("the capture ended with %s\n", cudaGetErrorName(ended));
  return right && ended == cudaSuccess && GraphDef::from_native(graph).size() == 1;
}

struct OnlyOnDevice {
#ifndef __NVCC__
  __host__  // Clang, which lints this, refuses the call that nvcc lets through.
#endif
      __device__ void
      operator()(std::size_t i, unsigned* out) const {
    out[i] = 1;
  }
};

bool device_functor_on_the_host(Location where) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return false;
  const int status = status_of_child([&] {
    dup2(ends[1], STDERR_FILENO);
    const GraphDef g;
    g.for_each(1, OnlyOnDevice{}, Buffer<unsigned>{where, 1});
    const Stream stream{where};
    g.instantiate(where).launch(stream);
    stream.sync();
    return true;
  });
  close(ends[1]);
  std::string said(1000, '\0');
  const bool spoke = read(ends[0], said.data(), said.size()) > 0;
  std::printf("status %d: %s", status, said.c_str());
  return status == 1 && spoke && said.find("OnlyOnDevice") != std::string::npos &&
         said.find("device_for_each") != std::string::npos;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string_view, bool (*)(Location)> cases{
      {"return", return_with_work_queued},
      {"exit", exit_with_work_queued},
      {"static-launch", launch_from_a_static},
      {"device-functor", device_functor_on_the_host},
      {"kernel-fault", kernel_fault},
      {"full-device", full_device},
      {"first-use-in-a-capture", first_use_in_a_capture}};
  const bool on_gpu = argc == 3;
  int devices = 0;
  // Asking the runtime keeps cudag's first use for the case.
  if (on_gpu && (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0)) {
    std::puts("skipped: there is no GPU");
    return 77;
  }
  return cases.at(argv[argc - 1])(on_gpu ? Location{Device{0}} : Location{Host{}}) ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
