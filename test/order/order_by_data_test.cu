#include <cuda_runtime.h>

#include "order/samples.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("order_by_data leaves readers side by side") {
  const Location where = place();
  // [snippet: order-by-data]
  Buffer<int> x{where, 256}, y{where, 256}, z{where, 256};
  GraphDef g;
  auto ones = g.fill(x, 1);
  auto left = g.for_each(256, Add{}, x, x, y);  // Add takes (const int*, const int*, int*)
  auto right = g.copy(z, x);
  auto sum = g.for_each(256, Add{}, y, z, x);
  g.order_by_data();  // ones >> (left | right) >> sum
  // [end]
  CHECK(ones.succ() == NodeSet{left, right});
  CHECK(sum.pred() == NodeSet{left, right});
  g.order_by_data();
  CHECK(g.edges().size() == 4);
  run(g);
  CHECK(x.to_vector() == std::vector(256, 3));
}

TEST_CASE("the uses of a graph buffer go between its allocation and its free") {
  const auto out = filled(8, 0);
  const GraphDef g;
  const auto child = g.embed(GraphDef{});
  const auto scratch = g.allocate<int>(8).named("scratch");
  const auto release = g.deallocate(scratch).named("release");
  CHECK(
      messages(g) ==
      Strings{
          "\"scratch\" allocates and \"release\" frees the buffer of \"scratch\", and nothing orders them"});
  child.body().fill(scratch, 7);
  const auto copy = g.copy(out, scratch);
  g.order_by_data();
  CHECK(topological_order(g) == std::vector<Node>{scratch.node(), child, copy, release});
  CHECK(g.edges().size() == 3);
  run(g);
  CHECK(out.to_vector() == std::vector(8, 7));
}

TEST_CASE("order_by_data changes nothing if an edge contradicts creation order") {
  const auto x = filled(4, 0);
  const GraphDef g;
  g.fill(x, 1);
  const GraphDef body = g.embed(GraphDef{}).body();
  const auto early = body.fill(x, 2).named("early");
  body.fill(x, 3).named("late") >> early;
  check_refused(Errc::cycle, {"\"early\"", "\"late\"", "creation order"}, [&] { g.order_by_data(); });
  CHECK(g.edges().empty());
  CHECK(body.edges().size() == 1);
}

TEST_CASE("captured work is ordered by the buffers that it was given", "[gpu]") {
  const auto x = filled(4, 5);
  const auto y = filled(4, 0);
  const GraphDef g;
  const Flow clear =
      g.capture([](cudaStream_t stream, int* data) { cudaMemsetAsync(data, 0, 16, stream); }, x);
  const Flow kernel =
      g.capture([](cudaStream_t stream, int* data) { takes_pointer<<<1, 1, 0, stream>>>(data); }, x);
  const Node copy = g.copy(y, x);
  CHECK(g.hazards().size() == 3);
  CHECK(unknown_accesses(g).empty());
  g.order_by_data();
  CHECK(topological_order(g) == std::vector<Node>{clear.nodes()[0], kernel.nodes()[0], copy});
  CHECK(g.edges().size() == 2);
}
