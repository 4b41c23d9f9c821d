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

TEST_CASE("a host node resolves and owns its arguments as a kernel does") {
  const Buffer<unsigned> out{Host{}, {0U, 0U}};
  const Param<int> n{2};
  const GraphDef g;
  const auto write = [](std::span<unsigned> cells, std::size_t amount, const std::string& text) {
    cells.back() = static_cast<unsigned>(amount + text.size());
  };
  const HostNode node = g.host(write, out, n * 10, std::string(100, 'x'));
  GraphExec exec = g.instantiate(place());
  run(exec);
  CHECK(out.to_vector() == std::vector{0U, 120U});
  const GraphDef before = g.clone();
  n.set(3);
  node.set_arg(0, out.slice(0, 1));
  CHECK(diff(before, g).at(0).field == "argument 0");
  exec.update(g, in_place);
  run(exec);
  CHECK(out.to_vector() == std::vector{130U, 120U});
  n.set(4);
  node.callable()();
  CHECK(first_of(out) == 140);

  node.set_callable([](const unsigned* /*cells*/) {}, out);
  CHECK(unknown_accesses(g).empty());
  g.fill(out, 0U);
  CHECK(g.hazards().size() == 1);
  check_refused(Errc::bad_argument, {"condition"}, [&] { g.host([](ConditionHandle) {}, g.condition()); });
}
