#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("launches that copy to and from containers do not wait, and read them in order") {
  const auto middle = filled(1000, 0U);
  std::vector<unsigned> in(1000, 1);
  std::vector<unsigned> out(1000, 0);
  const Stream stream{place()};
  const GraphDef g;
  g.host([&] { ++in[999]; }) >> g.copy(middle, in) >> g.copy(out, middle);
  GraphExec exec = g.instantiate(place());
  Gate gate{stream};
  exec.launch(stream);
  exec.launch(stream);
  CHECK(gate.holding());
  gate.open();
  stream.sync();
  CHECK(out[999] == 3);
}

TEST_CASE("queued launches keep their parameters and never overlap, whatever route came between") {
  const auto out = filled(1, 0U);
  const Stream first{place()};
  const Stream second{place()};
  const GraphDef g;
  const auto node = g.for_each(1, Append{}, out, 1);
  const GraphDef other;
  other.join() >> other.for_each(1, Append{}, out, 3);
  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  Gate gate{first};
  exec.launch(first);
  node.set_arg(1, 2);
  CHECK(exec.update(g).route == Route::patched);
  exec.launch(second);
  CHECK(exec.update(other).route == Route::rebuilt);
  exec.launch(first);
  node.set_arg(1, 4);
  CHECK(exec.update(g).route == Route::cached);
  exec.launch(second);
  CHECK(gate.holding());
  gate.open();
  second.sync();
  CHECK(first_of(out) == 1234);
}
