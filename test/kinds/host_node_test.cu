#include <stdexcept>

#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a host callable's exception goes to the stream that launched it, and later nodes run") {
  const auto out = filled(1, 0U);
  const std::array<Stream, 2> streams{Stream{place()}, Stream{place()}};
  const GraphDef g;
  g.host([launch = 0]() mutable {
    if (++launch % 2 == 0) throw std::out_of_range{"frame lost"};
  }) >>
      g.for_each(1, Add{}, out, 1);
  GraphExec exec = g.instantiate(place());
  Gate gate{streams[0]};
  exec.launch(streams[0]);
  exec.launch(streams[1]);
  exec.launch(streams[0]);
  gate.open();
  CHECK_NOTHROW(streams[0].sync());
  CHECK_THROWS_AS(streams[1].sync(), std::out_of_range);
  CHECK_NOTHROW(streams[1].sync());
  exec.launch(streams[0]);
  CHECK_THROWS_AS(streams[0].record().sync(), std::out_of_range);
  CHECK(first_of(out) == 4);

  if (place().is_host()) return;
  exec.launch(streams[0].native_handle());
  exec.launch(streams[0].native_handle());
  CHECK_NOTHROW(streams[0].sync());
  CHECK_THROWS_AS(exec.launch(streams[0].native_handle()), std::out_of_range);

  const GraphDef failing;
  failing.host([] { throw std::out_of_range{"frame lost"}; });
  const NativeGraph native = failing.to_native();
  run(GraphDef::from_native(native.native_handle()));
  CHECK_THROWS_AS(native.rethrow_host_error(), std::out_of_range);
}
