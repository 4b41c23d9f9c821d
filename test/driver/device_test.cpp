#include "support/device.hpp"

#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "support/test.hpp"
#include "support/threads.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("places compare by value, and naming a device needs no driver") {
  CHECK(Location{Device{3}} == Device{3});
  CHECK(Location{Device{0}} != Host{});
  CHECK(Location{Host::numa(1)}.host().numa_node() == 1);
  CHECK(Host::numa(0) != Host::numa_current());
  CHECK(default_location().is_device() == (Device::count() > 0));
  check_refused(Errc::no_device, {"has " + std::to_string(Device::count())},
                [] { GraphExec{Device{Device::count()}}; });
}

TEST_CASE("compute capabilities compare as versions, and facts are spelled as CUDA's tools spell them") {
  CHECK((ComputeCapability{8, 9} < ComputeCapability{9, 0}));
  CHECK((ComputeCapability{10, 0} > ComputeCapability{9, 0}));
  CHECK(to_string(ComputeCapability{12, 1}) == "12.1");
  Uuid uuid;
  std::iota(uuid.bytes.begin(), uuid.bytes.end(), 0xf0);
  CHECK(to_string(uuid) == "GPU-f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfeff");
}

TEST_CASE("a bad ordinal says how many devices there are") {
  const std::string count = "this machine has " + std::to_string(Device::count());
  for (const Device device : {Device{-1}, Device{Device::count()}, Device{1000}}) {
    check_refused(Errc::no_device, {count}, [&] { (void)device.compute_capability(); });
    check_refused(Errc::no_device, {count}, [&] { (void)device.name(); });
    check_refused(Errc::no_device, {count}, [&] { (void)device.free_memory_bytes(); });
    check_refused(Errc::no_device, {count}, [&] { device.make_current(); });
    check_refused(Errc::no_device, {count}, [&] { (void)ManagedBuffer<int>{device, 1}; });
  }
}

TEST_CASE("any thread may ask about a device, and gets the same answer", "[threads]") {
  std::vector<std::string> answers(4);
  on_threads(4, [&](int thread) {
    try {
      answers[thread] =
          to_string(Device::current().compute_capability()) + gpu.name() + to_string(gpu.uuid());
    } catch (const Error& error) {
      answers[thread] = error.what();
    }
  });
  CHECK(std::ranges::count(answers, answers[0]) == 4);
  CHECK(answers[0].starts_with("there is no device") == (Device::count() == 0));
}

TEST_CASE("device facts are what the CUDA runtime reports", "[gpu]") {
  // [snippet: device-facts]
  const Device device = Device::current();
  const bool has_clusters = device.compute_capability() >= ComputeCapability{9, 0};
  const int warp = device.attribute(cudaDevAttrWarpSize);
  // [end]
  cudaDeviceProp expected{};
  REQUIRE(cudaGetDeviceProperties(&expected, 0) == cudaSuccess);
  CHECK(has_clusters == (expected.major >= 9));
  CHECK(warp == expected.warpSize);
  CHECK((device.compute_capability() == ComputeCapability{expected.major, expected.minor}));
  CHECK(device.name() == expected.name);
  CHECK(std::memcmp(device.uuid().bytes.data(), &expected.uuid, sizeof expected.uuid) == 0);
  CHECK(device.memory_bytes() == expected.totalGlobalMem);
  CHECK(device.multiprocessors() == expected.multiProcessorCount);
  CHECK(std::cmp_equal(device.l2_bytes(), expected.l2CacheSize));
  CHECK(device.attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) == expected.pciBusID);
  check_refused(Errc::bad_argument, {"attribute 0"}, [&] { (void)device.attribute(cudaDeviceAttr{}); });
}

TEST_CASE("facts that can change are never cached", "[gpu]") {
  const auto is_cached = [](cudaDeviceAttr which) {
    const int value = gpu.attribute(which);
    return detail::device_facts[0].find(which, [&] { return value + 1; }) == value;
  };
  CHECK(is_cached(cudaDevAttrWarpSize));
  for (const auto which : {cudaDevAttrClockRate, cudaDevAttrMemoryClockRate, cudaDevAttrComputeMode}) {
    CHECK_FALSE(is_cached(which));
  }
  const Buffer<char> block{gpu, 256 << 20};
  const std::size_t before = gpu.free_memory_bytes();
  const Buffer<char> another{gpu, 256 << 20};
  CHECK(gpu.free_memory_bytes() < before);
}

TEST_CASE("the current device is the thread's own", "[gpu][threads]") {
  const Device last{Device::count() - 1};
  int seen_by_runtime = -1;
  std::optional<Device> seen;
  on_threads(1, [&](int) {
    last.make_current();
    seen = Device::current();
    cudaGetDevice(&seen_by_runtime);
  });
  CHECK((seen == last));
  CHECK(seen_by_runtime == last.ordinal());
  CHECK((Device::current() == gpu));
}
