// Grids, extents and spans whose sizes are not written out.

#include <cuda/std/span>

#include "support/functors.hpp"
#include "support/kernels.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct Place2 {
  __host__ __device__ void operator()(std::size_t x, std::size_t y, unsigned* out, std::size_t nx) const {
    out[y * nx + x] += static_cast<unsigned>(1 + x + 1000 * y);
  }
};

struct Place3 {
  __host__ __device__ void operator()(std::size_t x, std::size_t y, std::size_t z, unsigned* out) const {
    out[(z * 3 + y) * 5 + x] += static_cast<unsigned>(x + 10 * y + 100 * z);
  }
};

struct SumSpan {
  __host__ __device__ void operator()(std::size_t /*i*/, cuda::std::span<unsigned> out,
                                      cuda::std::span<const unsigned> in) const {
    out.back() = 0;
    for (const unsigned value : in) out.back() += value;
  }
};

__global__ void sum_span(cuda::std::span<unsigned> out, cuda::std::span<const unsigned> in) {
  SumSpan{}(0, out, in);
}

void queue_sum_span(cudaStream_t stream, cuda::std::span<unsigned> out, cuda::std::span<const unsigned> in) {
  sum_span<<<1, 1, 0, stream>>>(out, in);
}

}  // namespace

TEST_CASE("extents with the same product are told apart, in updates, differences and a recorder") {
  const Buffer<unsigned> out = filled(6, 0U);
  const auto described = [&](const auto& nx, const auto& ny) {
    const GraphDef g;
    g.fill(out, 0U) >> g.for_each({nx, ny}, Place2{}, out, nx);
    return g;
  };
  const std::vector<unsigned> wide{1, 2, 3, 1001, 1002, 1003};
  const std::vector<unsigned> tall{1, 2, 1001, 1002, 2001, 2002};
  const Stream stream{place()};
  GraphExec exec{place(), {.device_patching = GENERATE(false, true)}};
  const Param nx{3};
  const GraphDef moving = described(nx, 6 / nx);
  exec.launch(moving, stream);
  CHECK(out.to_vector(stream) == wide);
  nx.set(2);
  CHECK(exec.launch(moving, stream).route == Route::patched);
  CHECK(out.to_vector(stream) == tall);
  CHECK(exec.launch(described(3, 2), stream).route == Route::patched);
  CHECK(out.to_vector(stream) == wide);

  const GraphDef turned = described(3, 2);
  turned.edges().front().to.as<KernelNode>().set_count({2, 3});
  const auto changes = diff(described(3, 2), turned);
  REQUIRE(changes.size() == 1);
  CHECK(changes[0].field == "width");

  Recorder recorder{stream};
  for (const int width : {3, 2, 3}) {
    recorder.fill(out, 0U);
    recorder.for_each({width, 6 / width}, Place2{}, out, width);
    recorder.submit();
    CHECK(out.to_vector(stream) == (width == 3 ? wide : tall));
  }
}

TEST_CASE("for_each visits each place of two or three extents once") {
  const Buffer<unsigned> out = filled(300 * 70, 0U);
  const Param<int> nx{300};
  const GraphDef g;
  const KernelNode node = g.for_each({nx, 70U}, Place2{}, out, nx);
  g.fill(out, 0U) >> node;
  GraphExec exec = g.instantiate(place());
  const auto check_places = [&](unsigned width, unsigned height) {
    exec.update(g, in_place);
    run(exec);
    std::vector<unsigned> expected(out.size());
    for (unsigned y = 0; y < height; ++y) {
      for (unsigned x = 0; x < width; ++x) expected[y * width + x] = 1 + x + 1000 * y;
    }
    CHECK((out.to_vector() == expected));
    CHECK(node.count() == std::size_t{width} * height);
  };
  check_places(300, 70);
  nx.set(0);
  check_places(0, 70);
  nx.set(7);
  node.set_count({nx, nx + 2});
  check_places(7, 9);
  CHECK(to_dot(g).find("for each of 7x9") != std::string::npos);
  CHECK(node.arg_count() == 2);
  check_refused(Errc::bad_argument, {"more than one extent"}, [&] { node.set_count(5); });
  check_refused(Errc::bad_argument, {"3 extents"}, [&] { node.set_count({1, 2, 3}); });
  check_refused(Errc::bad_argument, {"-1"}, [&] { g.for_each({-1, 2}, Place2{}, out, 1); });

  const Buffer<unsigned> cube = filled(5 * 3 * 4, 0U);
  const GraphDef three;
  three.for_each({5, 3, 4}, Place3{}, cube);
  run(three);
  const std::vector<unsigned> places = cube.to_vector();
  for (unsigned i = 0; i < places.size(); ++i) CHECK(places[i] == i % 5 + i / 5 % 3 * 10 + i / 15 * 100);
}

TEST_CASE("a buffer becomes a span, which follows its size") {
  const Buffer<unsigned> in{place(), {1U, 20U, 300U}};
  const Buffer<unsigned> out{place(), 1};
  const Param<Buffer<unsigned>> swapped{in};
  const Param<int> n{2};
  const GraphDef g;
  const KernelNode node = g.for_each(1, SumSpan{}, out, swapped);
  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  CHECK(after(Route::unchanged, exec, g, out) == 321);
  swapped.set(in.slice(1, 2));
  CHECK(after(Route::patched, exec, g, out) == 320);
  node.set_arg(1, in.slice(0, n));
  CHECK(after(Route::patched, exec, g, out) == 21);
  node.set_arg(1, in.slice(2, 1));
  CHECK(after(Route::patched, exec, g, out) == 300);
  check_refused(Errc::bad_argument, {"argument 1", "span"}, [&] { node.set_arg(1, in.data()); });
  g.for_each(1, AddFrom{}, Buffer<unsigned>{place(), 3}, in);
  CHECK(g.hazards().empty());
  g.fill(out, 0U);
  CHECK(g.hazards().size() == 1);
  CHECK(unknown_accesses(g).empty());
}

TEST_CASE("captured code takes a span of fixed size, and a task any", "[gpu]") {
  const Buffer<unsigned> in{place(), {1U, 20U, 300U}};
  const Buffer<unsigned> out{place(), 3};
  const Param<int> n{1};
  const GraphDef g;
  g.capture(queue_sum_span, out.slice(0, 1), in);
  g.stream_task(queue_sum_span, out.slice(1, 1), in.slice(0, n));
  g.launch({}, Kernel{sum_span}, out.slice(2, 1), in.slice(n, 1));
  check_refused(Errc::capture, {"argument 1", "span", "stream_task"},
                [&] { g.capture(queue_sum_span, out, Param{in}); });
  GraphExec exec = g.instantiate(place());
  n.set(2);
  exec.update(g, in_place);
  run(exec);
  CHECK(out.to_vector() == std::vector{321U, 21U, 300U});
}

TEST_CASE("a grid follows its Param, and no threads are no work", "[gpu]") {
  const Buffer<unsigned> out{place(), 1};
  const Param<int> n{GENERATE(0, 100)};
  const GraphDef g;
  const KernelNode node = g.launch(grid_for(n, 32), count_threads, out).named("count");
  g.launch(grid_for(0, 32), count_threads, out) >> node;
  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  for (const int threads : {33, 0, 1, 4096, 0, 64}) {
    n.set(threads);
    CHECK(after(Route::patched, exec, g, out) == static_cast<unsigned>((threads + 31) / 32 * 32));
  }
  n.set(-1);
  check_refused(Errc::bad_argument, {"\"count\"", "-1"}, [&] { exec.update(g); });
  n.set(3);
  node.set_config(pack([](int size) { return LaunchConfig{.grid = {2, size}, .block = size + 1}; }, n));
  CHECK(after(Route::patched, exec, g, out) == 24);
  n.set(0);
  CHECK(after(Route::patched, exec, g, out) == 0);
  n.set(2000);
  check_refused(Errc::bad_argument, {"\"count\"", "block"}, [&] { exec.update(g); });
  node.set_config({.grid = 5});
  n.set(1);
  CHECK(after(Route::patched, exec, g, out) == 5);
}

TEST_CASE("a cluster that changes while its grid is empty is not lost", "[gpu]") {
  SKIP_IF(!has_clusters(), "the device has no clusters");
  const Buffer<unsigned> out{place(), 1};
  const Param<LaunchConfig> config{{.grid = 4, .cluster = 2}};
  const GraphDef g;
  g.launch(config, cluster_size, out);
  GraphExec exec = g.instantiate(place());
  const unsigned first = after(Route::unchanged, exec, g, out);
  SKIP_IF(first == 1, "the kernel was compiled without clusters");
  CHECK(first == 2);
  config.set({.grid = 0, .cluster = 4});
  CHECK(after(Route::rebuilt, exec, g, out) == 0);
  config.set({.grid = 4, .cluster = 4});
  CHECK(after(Route::patched, exec, g, out) == 4);
}

TEST_CASE("a configuration that follows a Param is reported as it is now") {
  const Buffer<unsigned> out{Host{}, 1};
  const Param<int> n{1000};
  const GraphDef g;
  const KernelNode node = g.launch(grid_for(n * 2, 256, 64), count_threads, out);
  CHECK(node.config() == LaunchConfig{.grid = 8, .block = 256, .shared_bytes = 64});
  CHECK(to_dot(g).find("grid 8") != std::string::npos);
  const GraphDef before = g.clone();
  node.set_kernel(store, out, 1U);
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributePreferredSharedMemoryCarveout;
  attribute.val.sharedMemCarveout = 50;
  node.set_attribute(attribute);
  n.set(0);
  CHECK(node.config().grid == Dim{0, 0, 0});
  attribute.id = cudaLaunchAttributeCooperative;
  attribute.val.cooperative = 1;
  check_refused(Errc::bad_argument, {"Pack<LaunchConfig>"}, [&] { node.set_attribute(attribute); });
  node.set_config(grid_for(1, 256, 64));
  CHECK(diff(before, g).at(0).field == "grid");
  check_refused(Errc::bad_argument, {"block"}, [] { return grid_for(1, 0); });
  CHECK(g.find(store) == node);
  CHECK(before.find_all(count_threads).size() == 1);
  CHECK(!g.find(Kernel{count_threads}));
}

TEST_CASE("a captured slice of a Param keeps its bounds", "[gpu]") {
  const auto large = filled(8, 0U);
  const Param buffer{large};
  const GraphDef g;
  g.capture([](cudaStream_t s, unsigned* out) { count_threads<<<1, 3, 0, s>>>(out); }, buffer.slice(1, 2));
  GraphExec exec = g.instantiate(place());
  buffer.set(large.slice(4, 4));
  exec.update(g);
  run(exec);
  CHECK(large.to_vector()[5] == 3);
  buffer.set(large.slice(0, 2));
  check_refused(Errc::bad_argument, {"slice"}, [&] { exec.update(g); });
}

TEST_CASE("a copy between slices of one graph buffer is refused once they overlap") {
  const Param<int> offset{4};
  const GraphDef g;
  const auto x = g.allocate<unsigned>(8);
  x.node() >> g.copy(x.slice(offset, 4), x.slice(0, 4)) >> g.deallocate(x);
  GraphExec exec = g.instantiate(place());
  offset.set(1);
  check_refused(Errc::bad_argument, {"overlap"}, [&] { exec.update(g); });
}
