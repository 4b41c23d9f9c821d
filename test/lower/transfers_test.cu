#include <numeric>

#include "lower/native_nodes.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__device__ unsigned copied_variable[2];  // NOLINT(*-avoid-c-arrays)

std::vector<unsigned> counting(std::size_t count) {
  std::vector<unsigned> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 1U);
  return numbers;
}

std::vector<NodeKind> kinds_in(const GraphDef& graph) {
  std::vector<NodeKind> kinds;
  for (const Node& node : graph.nodes()) kinds.push_back(node.kind());
  std::ranges::sort(kinds);
  return kinds;
}

}  // namespace

TEST_CASE("small fills and copies run as kernels unless optimize is off, and keep their kinds", "[gpu]") {
  const bool optimize = GENERATE(true, false);
  const Buffer<unsigned> x = filled(4, 0U);
  const Buffer<unsigned> out{Host{}, 4};
  const GraphDef g;
  const Node fill = g.fill(x, 6U).named("clear");
  const Node copy = g.copy(out, x).named("read");
  fill >> g.for_each(4, Increment{}, x) >> copy;
  GraphExec exec = g.instantiate(place(), {.optimize = optimize});
  run(exec);
  CHECK(out.to_vector() == std::vector(4, 7U));
  CHECK(native_type(exec, fill) == (optimize ? cudaGraphNodeTypeKernel : cudaGraphNodeTypeMemset));
  CHECK(native_type(exec, copy) == (optimize ? cudaGraphNodeTypeKernel : cudaGraphNodeTypeMemcpy));
  CHECK(exec.node_of(exec.native_handles(copy).at(0)) == copy);
  CHECK(kinds_in(GraphDef::from_native(g.to_native(Device{0}).native_handle())) == kinds_in(g));

  const Profile times = profile(exec, Stream{place()});
  REQUIRE(times.nodes.size() == 3);
  CHECK((times.nodes[0].name == "clear" && times.nodes[0].kind == NodeKind::fill));
  CHECK((times.nodes[2].name == "read" && times.nodes[2].kind == NodeKind::copy));
  CHECK(times.kernels.size() == 1);
}

TEST_CASE("a fill that grows past every threshold and a pitched copy that moves are patches") {
  constexpr std::size_t most = std::size_t{3} << 20U;
  const Buffer<unsigned> large = filled(most, 0U);
  const Buffer<unsigned> image = filled(64, 0U);
  const Buffer<unsigned> column{place(), counting(8)};
  const auto column_at = [&](std::size_t x) {
    return pitched(image.slice(x, 64 - x), {.width = 1, .height = x + 2, .row_pitch = 8});
  };
  const GraphDef g;
  const FillNode fill = g.fill(large.slice(0, 1), 1U);
  const CopyNode copy = g.copy(column_at(0), column.slice(0, 2));
  GraphExec exec = g.instantiate(place());
  std::vector<unsigned> expected(64);
  for (std::size_t x = 1, count = 7; x < 6; ++x, count = std::min(most - 2, count * 40 + 1)) {
    fill.set_dst(large.slice(1, count));
    fill.set_value(static_cast<unsigned>(x));
    copy.set_operands(column_at(x), column.slice(0, x + 2));
    CHECK(exec.update(g).route == Route::patched);
    run(exec);
    CHECK(std::cmp_equal(std::ranges::count(large.to_vector(), x), count));
    for (unsigned y = 0; y < x + 2; ++y) expected[y * 8 + x] = y + 1;
    CHECK(image.to_vector() == expected);
  }
}

TEST_CASE("without optimize, a pitched copy that moves is instantiated again, and says so", "[gpu]") {
  const Buffer<unsigned> image{place(), counting(16)};
  const Buffer<unsigned> column = filled(2, 0U);
  const PitchedShape shape{.width = 1, .height = 2, .row_pitch = 4};
  const GraphDef g;
  const CopyNode copy = g.copy(column, pitched(image, shape)).named("column");
  GraphExec exec = g.instantiate(place(), {.optimize = false});
  copy.set_src(pitched(image.slice(1, 15), shape));
  check_refused(Errc::not_updatable, {"\"column\"", "pitched"}, [&] { exec.update(g, in_place); });
  exec.update(g);
  run(exec);
  CHECK(column.to_vector() == std::vector{2U, 6U});
}

TEST_CASE("a copy that leaves its allocation is still refused", "[gpu]") {
  const Buffer<unsigned> x = filled(1024, 0U);
  unsigned* raw = nullptr;
  REQUIRE(cudaMalloc(&raw, 16) == cudaSuccess);
  const GraphDef g;
  const FillNode fill = g.fill(std::span{raw, 4}, 1U);
  fill >> g.for_each(1, Increment{}, x);
  GraphExec exec = g.instantiate(place());
  fill.set_dst(std::span{raw, 1024});
  CHECK_THROWS_AS(exec.update(g), Error);
  CHECK(cudaFree(raw) == cudaSuccess);
}

TEST_CASE("a recorder's copy from a device variable reads the device's value", "[gpu]") {
  const Buffer<unsigned> out = filled(2, 0U);
  const Stream stream{place()};
  Recorder recorder{stream, always};
  for (unsigned step = 1; step < 4; ++step) {
    const std::vector values{step, step};
    recorder.copy(copied_variable, values);
    recorder.copy(out, copied_variable);
    recorder.submit();
    CHECK(out.to_vector(stream) == values);
  }
}

TEST_CASE("a recorded step ends with its read-backs done, and its graph writes the same memory") {
  const bool captures = GENERATE(false, true) && place().is_device();
  const std::size_t kernels = GENERATE(1, 40);
  const Buffer<unsigned> x = filled(3, 0U);
  const Stream stream{place()};
  Recorder recorder{stream, always};
  std::vector<unsigned> seen(2);
  for (unsigned step = 1; step < 6; ++step) {
    if (captures) {
      recorder.capture([&](cudaStream_t s) {
        for (std::size_t i = 0; i < kernels; ++i) count_threads<<<1, 1, 0, s>>>(x.data());
        for (unsigned& word : seen) cudaMemcpyAsync(&word, x.data(), sizeof word, cudaMemcpyDeviceToHost, s);
      });
    } else {
      for (std::size_t i = 0; i < kernels; ++i) recorder.for_each(1, Increment{}, x);
      for (unsigned& word : seen) recorder.copy(std::span{&word, 1}, x.slice(0, 1));
    }
    const Route route = recorder.submit().route;
    if (step > 1) CHECK(route <= Route::whole);
    if (place().is_host()) recorder.wait();
    CHECK(seen == std::vector<unsigned>(2, step * kernels));
  }
  const GraphDef last = recorder.graph();
  CHECK(std::ranges::count(kinds_in(last), NodeKind::copy) == 2);
  run(last);
  CHECK(seen == std::vector<unsigned>(2, 6 * kernels));
}

TEST_CASE("a capture with a fill of its own memory or a moving pitched copy is not instantiated again",
          "[gpu]") {
  const bool allocates = GENERATE(true, false);
  const Buffer<unsigned> image = filled(64, 0U);
  const Buffer<unsigned> count = filled(1, 0U);
  const Stream stream{place()};
  Recorder recorder{stream, always};
  std::vector<unsigned> expected(64);
  for (unsigned step = 0; step < 6; ++step) {
    recorder.capture([&](cudaStream_t s) {
      unsigned* column = image.data() + 56;
      if (allocates) cudaMallocAsync(&column, 32, s);
      cudaMemsetAsync(column, static_cast<int>(step + 1), 32, s);
      for (int i = 0; i < 30; ++i) count_threads<<<1, 1, 0, s>>>(count.data());
      cudaMemcpy2DAsync(image.data() + step, 32, column, 4, 4, step + 2, cudaMemcpyDefault, s);
      if (allocates) cudaFreeAsync(column, s);
    });
    CHECK(recorder.submit().route == (step == 0 ? Route::rebuilt : Route::whole));
    for (unsigned y = 0; y < step + 2; ++y) expected[y * 8 + step] = 0x01010101 * (step + 1);
    CHECK(image.slice(0, 56).to_vector(stream) == std::vector(expected.begin(), expected.begin() + 56));
  }
  const std::vector<NodeKind> kinds = kinds_in(recorder.graph());
  CHECK(std::ranges::count(kinds, NodeKind::copy) == 1);
  CHECK(std::ranges::count(kinds, NodeKind::fill) == 1);
}
