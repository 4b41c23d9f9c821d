#include <cuda_runtime.h>

#include <algorithm>

#include "support/functors.hpp"
#include "support/kernels.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__global__ void append_after_waiting(unsigned* out, unsigned digit, long long cycles) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  const unsigned before = *out;
  dawdle(cycles);
  *out = before * 10 + digit;
}

std::size_t programmatic_edges(const GraphExec& exec) {
  std::size_t count = 0;
  cudaGraphGetEdges(exec.native_graph(), nullptr, nullptr, nullptr, &count);
  std::vector<cudaGraphNode_t> from(count);
  std::vector<cudaGraphNode_t> to(count);
  std::vector<cudaGraphEdgeData> data(count);
  REQUIRE(cudaGraphGetEdges(exec.native_graph(), from.data(), to.data(), data.data(), &count) == cudaSuccess);
  return static_cast<std::size_t>(
      std::count_if(data.begin(), data.end(), [](auto edge) { return edge.type != 0; }));
}

}  // namespace

TEST_CASE("for_each chains get programmatic edges, and keep their order through every patch", "[gpu]") {
  const auto out = filled(1 << 20, 0U);
  const GraphDef g;
  const auto slow = [] __host__ __device__(std::size_t, unsigned* p) {
    dawdle(2'000'000);
    *p = 1;
  };
  const auto first = g.for_each(1, slow, out);
  const auto second = g.for_each(1, Append{}, out, 2);
  const auto third = g.for_each(1, Append{}, out, 3);
  first >> second >> third;
  CHECK(programmatic_edges(g.instantiate(place(), {.programmatic_edges = false})) == 0);
  GraphExec exec{place()};
  CHECK(after(Route::rebuilt, exec, g, out) == 123);
  CHECK(programmatic_edges(exec) == 2);
  CHECK(second.pred().kind_of(first) == EdgeKind::full);

  second.set_enabled(false);
  CHECK(after(Route::patched, exec, g, out) == 13);
  second.set_arg(1, 4);
  second.set_enabled(true);
  CHECK(after(Route::patched, exec, g, out) == 143);
  second.set_count(out.size());
  CHECK(after(Route::patched, exec, g, out) == 143);
  CHECK(out.to_vector().back() == 4);
  third.set_config({.block = 1});
  third.set_kernel(overload<unsigned*, unsigned>(scale), out, 2);
  CHECK(after(Route::rebuilt, exec, g, out) == 28);
}

TEST_CASE("a programmatic edge that the user asks for reaches the driver", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  const auto a = g.launch({}, append_after_waiting, out, 1, 1'000'000);
  const auto b = g.launch({}, append_after_waiting, out, 2, 0);
  const auto c = g.launch({}, append_after_waiting, out, 3, 0);
  a.succ().insert(b, EdgeKind::programmatic);
  b.succ().insert(c, EdgeKind::programmatic);
  GraphExec exec{place(), {.device_patching = GENERATE(false, true)}};
  CHECK(after(Route::rebuilt, exec, g, out) == 123);
  CHECK(programmatic_edges(exec) == 2);
  b.set_enabled(false);
  CHECK(after(Route::patched, exec, g, out) == 13);
  b.bypass();
  CHECK(after(Route::rebuilt, exec, g, out) == 13);
}

TEST_CASE("implied edges are left out of the driver's graph only", "[gpu]") {
  const auto out = filled(1, 0U);
  const GraphDef g;
  std::vector<Node> nodes;
  for (int i = 0; i < 50; ++i) {
    const Node node = g.launch({}, count_threads, out);
    std::span{nodes}.last(std::min<std::size_t>(nodes.size(), 8)) >> node;
    nodes.push_back(node);
  }
  const auto driver_edges = [&](const ExecOptions& options) {
    std::size_t count = 0;
    cudaGraphGetEdges(g.instantiate(place(), options).native_graph(), nullptr, nullptr, nullptr, &count);
    return count;
  };
  CHECK(driver_edges({}) == 49);
  CHECK(driver_edges({.drop_implied_edges = false}) == 364);
  CHECK(g.edges().size() == 364);
}
