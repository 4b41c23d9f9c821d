#include <cuda_runtime.h>

#include "kernels/samples.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("loading, allocating, asking and flushing leave a global capture valid", "[gpu]") {
  const Stream captured{Device{0}};
  const Stream other{Device{0}};
  const auto load = [] { return Module::from_source(store_source).kernel("store"); };
  // The sanitizer's own work on a new module ends any global capture.
  const auto loaded = sanitized() ? std::optional{load()} : std::nullopt;
  const auto use_everything = [&] {
    const Device device = Device::current();
    const Kernel kernel = loaded ? *loaded : load();
    kernel.attributes().set(KernelAttribute::shared_carveout, 25);
    const ManagedBuffer<int> managed{4096};
    managed.set_read_mostly();
    managed.accessed_by().insert(device);
    managed.prefetch(device, other);
    managed.discard(other);
    flush_l2(other);
    return kernel.attributes().registers() > 0 && kernel.config_for(1).block.x > 0 &&
           !device.name().empty() && device.free_memory_bytes() > 0 && managed.read_mostly();
  };
  REQUIRE(cudaStreamBeginCapture(captured.native_handle(), cudaStreamCaptureModeGlobal) == cudaSuccess);
  nothing<<<1, 1, 0, captured.native_handle()>>>();
  bool on_new_thread = false;
  CHECK_NOTHROW(use_everything());
  std::thread{[&] { on_new_thread = use_everything(); }}.join();
  CHECK(on_new_thread);
  check_refused(Errc::capture, {"captured"}, [&] { flush_l2(captured); });
  check_refused(Errc::capture, {"GraphDef::prefetch"},
                [&] { ManagedBuffer<int>{1}.prefetch(Host{}, captured); });
  cudaGraph_t graph = nullptr;
  REQUIRE(cudaStreamEndCapture(captured.native_handle(), &graph) == cudaSuccess);
  CHECK(GraphDef::from_native(graph).size() == 1);
  cudaGraphDestroy(graph);
  other.sync();
}
