#include "order/samples.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct View {
  const int* data;
  double scale;
};

__global__ void takes_view(View /*view*/) {}

}  // namespace

TEST_CASE("nodes that may touch untracked memory are listed") {
  const auto x = filled(4, 0);
  const auto view_of = [](const int* data) { return View{data, 1.0}; };
  const GraphDef g;
  g.launch({}, takes_pointer, x);
  g.launch({}, takes_pointer, nullptr);
  g.launch({}, takes_pointer, x.data()).uses(x);
  g.launch({}, takes_view, View{nullptr, 2.5});
  g.launch({}, takes_view, pack(view_of, x));
  g.stream_task([](cudaStream_t, int*) {}, x);
  CHECK(unknown_accesses(g).empty());

  const NodeSet unknown{
      g.launch({}, takes_pointer, x.data()),       g.launch({}, takes_pointer, Param{x.data()}),
      g.launch({}, takes_view, view_of(x.data())), g.launch({}, takes_view, pack(view_of, x.data())),
      g.stream_task([](cudaStream_t) {}),          g.embed(GraphDef{}).body().host([] {})};
  CHECK(unknown_accesses(g) == unknown);
}

TEST_CASE("order_by_data orders a node with unknown accesses against all others") {
  const auto x = filled(4, 0);
  const GraphDef g;
  const NodeSet before{g.fill(x, 1), g.fill(filled(4, 0), 2)};
  const int form = GENERATE(0, 1, 2);
  Node unknown;
  if (form == 0) unknown = g.launch({}, takes_pointer, x.data());
  if (form == 1) unknown = g.launch({}, takes_pointer, Param<int*>{nullptr});
  if (form == 2) {
    const ChildNode child = g.embed(GraphDef{});
    child.body().host([] {}).set_enabled(false);
    unknown = child;
  }
  const NodeSet after{g.fill(x, 3), g.fill(filled(4, 0), 4)};
  g.order_by_data();
  CHECK(NodeSet{unknown.pred()} == before);
  CHECK(NodeSet{unknown.succ()} == after);
  CHECK(g.edges().size() == 4);
}

TEST_CASE("order_by_data follows an edge against creation order past unknown accesses") {
  const GraphDef g;
  const Node first = g.host([] {});
  const Node second = g.host([] {});
  const Node third = g.host([] {});
  third >> first;
  g.order_by_data();
  CHECK(NodeSet{first.succ()} == NodeSet{second});
  CHECK(g.edges().size() == 2);
}
