#include <stdexcept>

#include "support/device.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("measure launches as often as its options say, and keeps device time apart") {
  const Stream stream{place()};
  std::size_t launches = 0;
  const GraphDef graph;
  graph.host([&] { ++launches, std::this_thread::sleep_for(std::chrono::milliseconds{1}); });
  GraphExec exec = graph.instantiate(place());
  const Measurement all = measure(exec, stream, {.warmups = 2, .min_samples = 9, .max_samples = 7});
  CHECK((all.samples == 7 && launches == 9));
  CHECK(all.device.min.count() > 0.9);  // A sleep is never shorter than it was asked to be.
  CHECK((all.device.min <= all.device.median && all.device.median <= all.device.max));
  CHECK((all.device.spread <= all.device.max - all.device.min && all.enqueue.median.count() > 0));
  CHECK(measure(exec, stream, {.min_samples = 3, .tolerance = 1e9}).samples == 3);
  CHECK(measure(exec, stream, {.min_samples = 2, .tolerance = 0, .time_limit = {}}).samples == 2);
  check_refused(Errc::bad_argument, {"max_samples"},
                [&] { (void)measure(exec, stream, {.max_samples = 0}); });
  check_refused(Errc::bad_argument, {"tolerance"}, [&] { (void)measure(exec, stream, {.tolerance = -1}); });
  graph.host([] { throw std::domain_error{"no"}; });
  exec.update(graph);
  CHECK_THROWS_AS(measure(exec, stream, {.warmups = 0}), std::domain_error);
}

TEST_CASE("a cold measurement runs the user's graph", "[gpu]") {
  const Stream stream{gpu};
  const auto data = filled(1024, 0);
  const GraphDef graph;
  graph.fill(data, 4);
  GraphExec exec = graph.instantiate(gpu);
  // [snippet: measure]
  const Measurement cold = measure(exec, stream, {.cache = Cache::cold});
  const Milliseconds on_device = cold.device.median;
  const Milliseconds to_enqueue = cold.enqueue.median;
  // [end]
  CHECK((on_device.count() > 0 && to_enqueue.count() > 0 && cold.samples >= 20 && first_of(data) == 4));
}
