#include "support/kernels.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a task is refused on the host") {
  const GraphDef g;
  g.stream_task([](cudaStream_t) {}).named("library call");
  check_refused(Errc::unsupported, {"\"library call\"", "host form"}, [&] { (void)g.instantiate(Host{}); });
}

TEST_CASE("kernels without a host form are refused on the host") {
  const GraphDef g;
  const auto node = g.launch({}, store, nullptr, 1).named("plain");
  check_refused(Errc::unsupported, {"\"plain\"", "host form"}, [&] { (void)g.instantiate(Host{}); });
  node.destroy();
  g.device_for_each(1, Count{}, static_cast<unsigned*>(nullptr)).named("device only");
  check_refused(Errc::unsupported, {"\"device only\""}, [&] { (void)g.instantiate(Host{}); });
}
