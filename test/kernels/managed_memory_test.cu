#include <algorithm>

#include "kernels/samples.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("kernels give the same results on managed memory, whatever the hints", "[gpu]") {
  constexpr std::size_t n = 100'000;
  const Device device{0};
  const Stream stream{device};
  const GraphDef graph;
  // [snippet: managed-prefetch]
  const ManagedBuffer<unsigned> visits{n};
  std::fill_n(visits.data(), n, 0U);
  graph.prefetch(visits, device) >> graph.launch(Kernel{count_visits}.config_for(n), count_visits, visits, n);
  // [end]
  GraphExec exec = graph.instantiate(device);
  for (unsigned launches = 1; launches <= 3; ++launches) {
    visits.prefetch(Host{}, stream);
    exec.launch(stream);
    stream.sync();
    CHECK((visits.last_prefetch_location() == Location{device}) == takes_hints(device));
    CHECK(std::cmp_equal(std::count(visits.data(), visits.data() + n, launches), n));
  }
}
