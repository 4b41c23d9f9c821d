#include <algorithm>

#include "support/device.hpp"
#include "support/test.hpp"
#include "support/threads.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a thread has one flush buffer, which goes when the thread does", "[gpu][threads]") {
  const Stream stream{gpu};
  const auto flush_often = [&] {
    for (int i = 0; i < 8; ++i) flush_l2(stream);
  };
  // The first exec loads cudag's kernels, which stay. So all is done once before memory is counted.
  Gate{stream}.open();
  on_threads(1, [&](int) { flush_often(), stream.sync(); });
  const std::size_t before = gpu.free_memory_bytes();
  const auto buffers = [&] { return (before - std::min(before, gpu.free_memory_bytes())) / gpu.l2_bytes(); };
  std::size_t in_use = 0;
  on_threads(1, [&](int) { flush_often(), stream.sync(), in_use = buffers(); });
  CHECK(in_use == 1);
  for (int round = 0; round < 3; ++round) on_threads(4, [&](int) { flush_often(), stream.sync(); });
  // The driver takes a few MiB of its own for new streams, events and execs, far less than a buffer.
  const auto missing = [&] { return before - std::min(before, gpu.free_memory_bytes()); };
  const std::size_t drivers_own = gpu.l2_bytes() / 4;
  CHECK(missing() < drivers_own);

  Gate gate{stream};
  on_threads(2, [&](int) { flush_often(); });
  CHECK(gate.holding());
  CHECK(buffers() == 2);
  const std::size_t while_queued = missing();
  gate.open();
  stream.sync();
  eventually([&] { return missing() < drivers_own; });
  CAPTURE(while_queued, gpu.l2_bytes());
  CHECK(missing() < drivers_own);
}

TEST_CASE("the host has no cache to flush") {
  const Stream stream{Host{}};
  GraphExec exec{Host{}};
  check_refused(Errc::unsupported, {"host"}, [&] { flush_l2(stream); });
  check_refused(Errc::unsupported, {"host"}, [&] { (void)measure(exec, stream, {.cache = Cache::cold}); });
}
