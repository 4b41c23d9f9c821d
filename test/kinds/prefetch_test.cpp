#include "support/device.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a prefetch node gives back its destination, and an equal one is no change") {
  const ManagedBuffer<int> buffer{4};
  const GraphDef graph;
  const PrefetchNode node = graph.prefetch(buffer, Host{});
  for (const Location to : std::vector<Location>{Device{0}, Device{3}, Host::numa(0), Host::numa(3),
                                                 Host::numa_current(), Host{}}) {
    node.set_destination(to);
    CHECK(node.destination() == to);
  }
  GraphExec exec = graph.instantiate(place());
  STATIC_REQUIRE(std::has_unique_object_representations_v<Location>);
  node.set_destination(Host{});
  CHECK(exec.update(graph).route == Route::unchanged);
}

TEST_CASE("a prefetch node follows updates, and takes managed memory only", "[gpu]") {
  SKIP_IF(!takes_hints(gpu), "the device has no concurrent managed access");
  const ManagedBuffer<int> buffer{ints_in_a_block};
  const GraphDef graph;
  const PrefetchNode node = graph.prefetch(buffer, gpu).named("fetch");
  GraphExec exec = graph.instantiate(gpu);
  const auto after_a_launch = [&] {
    exec.update(graph);
    run(exec);
    return buffer.last_prefetch_location();
  };
  CHECK(at(after_a_launch(), gpu));
  node.set_destination(Host{});
  node.set_enabled(false);
  CHECK(at(after_a_launch(), gpu));
  node.set_enabled(true);
  CHECK(at(after_a_launch(), Host{}));
  node.set_range(filled(4, 0));
  check_refused(Errc::bad_argument, {"fetch", "ManagedBuffer"}, [&] { exec.update(graph); });
}
