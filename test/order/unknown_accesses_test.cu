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
