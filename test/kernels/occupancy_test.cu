#include <cuda_runtime.h>

#include <algorithm>

#include "kernels/samples.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("occupancy is what the CUDA runtime reports, and opts in to large shared memory", "[gpu]") {
  const Occupancy occupancy = Kernel{nothing}.occupancy();
  int blocks = 0;
  REQUIRE(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, nothing, 256, 20'000) == cudaSuccess);
  CHECK(occupancy.blocks_per_multiprocessor({16, 16}, 20'000) == blocks);
  CHECK(occupancy.resident_blocks(256, 20'000) == blocks * Device{0}.multiprocessors());
  CHECK(occupancy.blocks_per_multiprocessor(256, 60'000) > 0);
  const LaunchConfig full = occupancy.full_config();
  CHECK(std::cmp_equal(full.grid.x, occupancy.resident_blocks(full.block)));
  const std::size_t room = occupancy.available_shared_bytes(128, 2);
  CHECK(occupancy.blocks_per_multiprocessor(128, room) == 2);
  CHECK(occupancy.blocks_per_multiprocessor(128, room + 1) == 1);
  check_refused(Errc::bad_argument, {"1 to 1024 threads"},
                [&] { (void)occupancy.blocks_per_multiprocessor(0); });
  check_refused(Errc::bad_argument, {"shared memory"}, [&] { (void)occupancy.full_config(1 << 30); });
  check_refused(Errc::bad_argument, {"not 99"}, [&] { (void)occupancy.available_shared_bytes(128, 99); });
}

TEST_CASE("clusters are counted, and a chosen grid fits a kernel's own cluster", "[gpu]") {
  const Occupancy occupancy = Kernel{nothing}.occupancy();
  const LaunchConfig config{.grid = 64, .block = 128, .cluster = 4};
  const bool too_old = Device{0}.compute_capability() < ComputeCapability{9, 0};
  if (too_old) check_refused(Errc::unsupported, {"9.0"}, [&] { (void)occupancy.resident_clusters(config); });
  SKIP_IF(too_old, "the device has no clusters");
  CHECK(occupancy.max_cluster_size(config) >= 8);
  CHECK(occupancy.resident_clusters(config) > 0);
  CHECK(occupancy.resident_clusters(config) * 4 <= occupancy.resident_blocks(128));
  const Kernel quad =
      Module::from_source("__global__ void __cluster_dims__(4, 1, 1) quad() {}").kernel("quad");
  CHECK(quad.attributes().required_cluster() == Dim{4});
  CHECK(quad.config_for(1).grid == Dim{4});
  CHECK(quad.occupancy().resident_clusters(quad.config_for(1)) > 0);
}

TEST_CASE("config_for visits every element once, with less than a block to spare", "[gpu]") {
  const Kernel kernel{count_visits};
  for (const std::size_t n : {0, 1, 33, 5'000, 1'000'003}) {
    const LaunchConfig config = kernel.config_for(n);
    CHECK(config.grid.volume() * config.block.volume() < std::max<std::size_t>(n, 1) + config.block.x);
    const auto visits = filled(n, 0U);
    const GraphDef graph;
    graph.launch(config, kernel, visits, n);
    run(graph);
    CHECK((visits.to_vector() == std::vector<unsigned>(n, 1)));
  }
  CHECK(Kernel{with_table}.config_for(1 << 24).block == Dim{128});
  check_refused(Errc::bad_argument, {"full_config"}, [&] { (void)kernel.config_for(SIZE_MAX); });
}
