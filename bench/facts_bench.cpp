// Cached facts against the driver's calls for them, and `measure` with a warm and a cold cache.

#include <benchmark/benchmark.h>
#include <cudaTypedefs.h>

#include <cudag/cudag.hpp>

#include "harness.hpp"

namespace bench {
namespace {

using namespace cudag;

constexpr std::string_view sum_source = R"(
  __global__ void sum(const float4* x, size_t n, float* out) {
    float total = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
      const float4 v = x[i];
      total += v.x + v.y + v.z + v.w;
    }
    if (total != 0) atomicAdd(out, total);
  })";

template <class Function>
Function driver_function(const char* name) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, CUDART_VERSION, cudaEnableDefault);
  require(function != nullptr, std::string{"the driver has "} + name);
  return reinterpret_cast<Function>(function);
}

/// Times `read(subject)`. The compiler is made to forget the subject each time, so nothing is hoisted.
template <class Subject, class Read>
Contest::Step reading(Subject subject, Read read) {
  return [subject, read](Laps& laps) mutable {
    constexpr std::size_t reads = 10'000;
    const auto loop = [&] {
      for (std::size_t i = 0; i < reads; ++i) {
        benchmark::DoNotOptimize(&subject);
        benchmark::ClobberMemory();
        int value = read(subject);
        benchmark::DoNotOptimize(value);
      }
    };
    laps.time("host", loop, reads);
  };
}

auto raw_device_attribute() {
  return [get = driver_function<PFN_cuDeviceGetAttribute_v2000>("cuDeviceGetAttribute")](
             Device device, CUdevice_attribute which) {
    int value = 0;
    get(&value, which, device.ordinal());
    return value;
  };
}

void multiprocessors(Contest& contest) {
  contest.enter("cudag", reading(Device{0}, [](Device device) { return device.multiprocessors(); }));
  contest.enter("raw", reading(Device{0}, [get = raw_device_attribute()](Device device) {
                  return get(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
                }));
  contest.run();
}

void compute_capability(Contest& contest) {
  contest.enter("cudag", reading(Device{0}, [](Device device) {
                  const ComputeCapability capability = device.compute_capability();
                  return capability.major + capability.minor;
                }));
  contest.enter("raw", reading(Device{0}, [get = raw_device_attribute()](Device device) {
                  return get(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                         get(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
                }));
  contest.run();
}

void kernel_registers(Contest& contest) {
  const Kernel kernel = Module::from_source(sum_source).kernel("sum");
  const auto get = driver_function<PFN_cuFuncGetAttribute_v2020>("cuFuncGetAttribute");
  contest.enter("cudag",
                reading(kernel.attributes(Device{0}), [](const auto& kept) { return kept.registers(); }));
  contest.enter("fresh",
                reading(kernel, [](const Kernel& k) { return k.attributes(Device{0}).registers(); }));
  contest.enter("raw", reading(kernel.native_handle(), [get](CUfunction function) {
                  int value = 0;
                  get(&value, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
                  return value;
                }));
  contest.run();
}

/// Reads a quarter of what L2 holds.
void warm_and_cold(Contest& contest) {
  const Device device{0};
  const Stream stream{device};
  const Buffer<float4> x{device, std::vector<float4>(device.l2_bytes() / 4 / sizeof(float4))};
  const Kernel sum = Module::from_source(sum_source).kernel("sum");
  const GraphDef graph;
  graph.launch(sum.occupancy().full_config(), sum, x, x.size(), Buffer<float>{device, 1});
  GraphExec exec = graph.instantiate(device);
  for (const Cache cache : {Cache::warm, Cache::cold}) {
    contest.enter(cache == Cache::warm ? "warm" : "cold", [&, cache](Laps& laps) {
      const Measurement found = measure(exec, stream, {.cache = cache});
      require(!found.device_includes_enqueue, "the stream was held during each launch call");
      laps.record("device", found.device.median.count() * 1000);
      laps.record("enqueue", found.enqueue.median.count() * 1000);
    });
  }
  contest.run();
}

const Suite facts{[](const Options&) {
  add("facts/read/multiprocessors", Needs::gpu, multiprocessors);
  add("facts/read/compute_capability", Needs::gpu, compute_capability);
  add("facts/read/kernel_registers", Needs::gpu, kernel_registers);
  add("facts/cache", Needs::gpu, warm_and_cold);
}};

}  // namespace
}  // namespace bench
