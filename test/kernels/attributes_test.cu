#include <cuda_runtime.h>

#include "kernels/samples.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

template <class F>
cudaFuncAttributes reported(F* kernel) {
  cudaFuncAttributes attributes{};
  REQUIRE(cudaFuncGetAttributes(&attributes, kernel) == cudaSuccess);
  return attributes;
}

}  // namespace

TEST_CASE("attributes are what the CUDA runtime reports", "[gpu]") {
  const KernelAttributes attributes = Kernel{with_table}.attributes(Device{0});
  const cudaFuncAttributes expected = reported(with_table);
  for (int pass = 0; pass < 2; ++pass) {
    CHECK(attributes.max_threads_per_block() == 128);
    CHECK(attributes.static_shared_bytes() == 1024);
    CHECK(std::cmp_equal(attributes.constant_bytes(), expected.constSizeBytes));
    CHECK(std::cmp_equal(attributes.local_bytes(), expected.localSizeBytes));
    CHECK(attributes.registers() == expected.numRegs);
    CHECK(attributes.ptx_version() == ComputeCapability{expected.ptxVersion / 10, expected.ptxVersion % 10});
    CHECK(attributes.binary_version().major == expected.binaryVersion / 10);
    CHECK(attributes.caches_loads_in_l1() == (expected.cacheModeCA != 0));
    CHECK(attributes.max_dynamic_shared_bytes() == expected.maxDynamicSharedSizeBytes);
    CHECK(attributes.shared_carveout() == expected.preferredShmemCarveout);
    CHECK(attributes.cluster_must_be_set() == (expected.clusterDimMustBeSet != 0));
    CHECK(attributes.non_portable_cluster() == (expected.nonPortableClusterSizeAllowed != 0));
    CHECK(static_cast<int>(attributes.cluster_scheduling_policy()) ==
          expected.clusterSchedulingPolicyPreference);
    CHECK_FALSE(attributes.required_cluster().has_value());
  }
  check_refused(Errc::bad_argument, {"cannot be set"},
                [&] { attributes.set(KernelAttribute::registers, 8); });
  check_refused(Errc::bad_argument, {"shared_carveout", "with_table", "101"},
                [&] { attributes.set(KernelAttribute::shared_carveout, 101); });
  check_refused(Errc::bad_argument, {"attribute 200"}, [&] { (void)attributes.get(KernelAttribute{200}); });
  CHECK(attributes.shared_carveout() == expected.preferredShmemCarveout);
}

TEST_CASE("cached attributes follow a set, a launch that opts in, and a captured copy of the kernel",
          "[gpu]") {
  const Kernel kernel{through_shared};
  // [snippet: kernel-attributes]
  const KernelAttributes attributes = kernel.attributes();
  if (attributes.local_bytes() > 0) std::printf("%s spills\n", kernel.name().c_str());
  attributes.set(KernelAttribute::max_dynamic_shared_bytes, 50'000);
  // [end]
  CHECK(attributes.max_dynamic_shared_bytes() == 50'000);
  kernel.attributes().set(KernelAttribute::max_dynamic_shared_bytes, 51'000);
  CHECK(attributes.max_dynamic_shared_bytes() == 51'000);

  const auto word = filled(1, 0U);
  const GraphDef launched;
  launched.launch({.shared_bytes = 52'000}, kernel, word, 12'999U);
  run(launched);
  CHECK(first_of(word) == 12'999);
  CHECK(attributes.max_dynamic_shared_bytes() == 52'000);

  const GraphDef captured;
  captured.capture([](cudaStream_t stream, unsigned* out) { through_shared<<<1, 1, 4, stream>>>(out, 0); },
                   word);
  (*captured.nodes().begin()).as<KernelNode>().set_config({.shared_bytes = 53'000});
  run(captured);
  CHECK(attributes.max_dynamic_shared_bytes() == 53'000);
}

TEST_CASE("threads find kernels and read attributes while another sets them", "[gpu][threads]") {
  const Module loaded = Module::from_source(store_source);
  std::atomic<int> backward{0};
  std::vector<std::jthread> readers;
  for (int i = 0; i < 4; ++i) {
    readers.emplace_back([&] {
      for (int last = -1; last < 100;) {
        const int seen = loaded.kernel("add").attributes().shared_carveout();
        if (seen < last) ++backward;
        last = seen;
      }
    });
  }
  for (int share = 0; share <= 100; ++share)
    loaded.kernel("add").attributes().set(KernelAttribute::shared_carveout, share);
  readers.clear();
  CHECK(backward == 0);
}
