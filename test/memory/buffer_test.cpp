#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("buffers are read and written whole, in slices and in streams") {
  const Stream stream{place()};
  const Buffer<int> buffer{stream, 4};
  buffer.assign({1, 2, 3, 4}, stream);
  buffer.slice(1, 2).assign(std::vector<short>{8, 9});
  CHECK(buffer.to_vector(stream) == std::vector{1, 8, 9, 4});
  CHECK(buffer.location() == place());
  CHECK(Buffer<bool>{place(), {true, false}}.to_vector() == std::vector{true, false});
  CHECK(Buffer<int>{Host::numa(0), {5}}.to_vector() == std::vector{5});
  CHECK(Buffer<int>{place(), 0}.to_vector().empty());
  check_refused(Errc::bad_argument, {"16 bytes", "4"}, [&] { buffer.assign({1}); });
  check_refused(Errc::bad_argument, {"offset 3"}, [&] { (void)buffer.slice(3, 2); });
  check_refused(Errc::bad_argument, {"negative"}, [&] { Buffer<int>{place(), -1}; });
  check_refused(Errc::bad_argument, {"more than memory"}, [&] { Buffer<int>{place(), SIZE_MAX / 2}; });
  check_refused(Errc::bad_argument, {"NUMA node 900"}, [&] { Buffer<int>{Host::numa(900), 1}; });
  check_refused(Errc::no_device, {"no device 99"}, [&] { Buffer<int>{Device{99}, 1}; });

  const Gate gate{stream};
  CHECK(buffer.to_vector()[0] == 1);
  CHECK(gate.holding());
}
