#include "kernels/samples.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a Kernel made from a function checks its arguments at the call") {
  const Kernel kernel{through_shared};
  CHECK(kernel == Kernel{through_shared});
  const GraphDef graph;
  const auto word = filled(1, 0U);
  check_refused(Errc::bad_argument, {"takes 2 arguments, but 1"}, [&] { graph.launch({}, kernel, word); });
  check_refused(Errc::bad_argument, {"argument 1"}, [&] { graph.launch({}, kernel, word, word); });
  check_refused(Errc::no_device, {"no device 99"}, [&] { (void)kernel.attributes(Device{99}); });
  CHECK(graph.size() == 0);
}

TEST_CASE("launch and set_kernel check the arguments of a module's kernel", "[gpu]") {
  const Module loaded = Module::from_source(store_source);
  const Kernel add = loaded.kernel("add");
  const auto word = filled(1, 0U);
  const GraphDef graph;
  check_refused(Errc::bad_argument, {"\"add\" takes 3 arguments, but 1"},
                [&] { graph.launch({}, add, word); });
  const KernelNode node = graph.launch({}, loaded.kernel("store"), word, 1U).named("first");
  GraphExec exec = graph.instantiate();
  check_refused(Errc::bad_argument, {"argument 2", "first", "is 8 bytes, but 4"},
                [&] { node.set_kernel(add, word, '\1', exactly(2)); });
  node.set_kernel(add, word, 1, 2);
  CHECK(exec.update(graph).route == Route::patched);
  run(exec);
  CHECK(first_of(word) == 3);
}
