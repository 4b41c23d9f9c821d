#include <cuda_runtime.h>
#include <malloc.h>

#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

std::size_t free_device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  if (place().is_device()) REQUIRE(cudaMemGetInfo(&free, &total) == cudaSuccess);
  return free;
}

}  // namespace

TEST_CASE("memory stays flat and results right over a long run of updates and launches", "[soak]") {
  const unsigned steps = place().is_device() && !sanitized() ? 100'000 : 5'000;
  const bool patching = place().is_device() && GENERATE(false, true);
  const auto sum = filled(1, 0U);
  std::atomic<unsigned> host_sum{0};
  const std::array<Stream, 2> streams{Stream{place()}, Stream{place()}};
  const Param<Buffer<unsigned>> scratch{Buffer<unsigned>{place(), 256}};
  const Param<unsigned> value{0};
  const GraphDef g;
  const auto extra = g.for_each(1, Add{}, sum, 1);
  const auto host = g.host([] {});
  g.fill(scratch, value) >> g.for_each(1, AddFrom{}, sum, scratch) >> extra >> host;
  GraphExec exec = g.instantiate(place(), {.device_patching = patching});

  unsigned expected = 0;
  unsigned expected_on_host = 0;
  Node tail;
  std::array<std::pair<std::size_t, std::size_t>, 2> usage{};
  for (unsigned step = 1; step <= steps; ++step) {
    value.set(step);
    extra.set_arg(1, step % 7);
    extra.set_enabled(step % 3 != 0);
    if (step % 2 == 0) scratch.set(Buffer<unsigned>{place(), 256});
    host.set_callable([&host_sum, held = std::make_shared<unsigned>(step)] { host_sum += *held; });
    if (step % 100 == 0)
      tail.valid() ? tail.destroy() : void(host >> (tail = g.join().named(std::to_string(step / 200 % 20))));
    exec.update(g);
    exec.launch(streams[step / 50 % 2]);
    expected += step + (extra.enabled() ? step % 7 : 0);
    expected_on_host += step;
    if (step % 1000 != 0) continue;
    for (const Stream& stream : streams) stream.sync();
    REQUIRE(first_of(sum) == expected);
    REQUIRE(host_sum == expected_on_host);
    usage[step <= steps / 5 ? 0 : 1] = {mallinfo2().uordblks, free_device_bytes()};
  }
  CHECK(usage[1].first < usage[0].first + (std::size_t{2} << 20));
  CHECK(usage[1].second + (std::size_t{8} << 20) > usage[0].second);
}
