// Reads, writes and frees of a buffer come after the work that uses it.

#include "support/device.hpp"

namespace cudag::test {
namespace {

/// A graph that writes 7, through a copy, after a pause.
GraphDef late_seven(const Buffer<int>& out) {
  const GraphDef graph;
  graph.host([](int* /*out*/) { std::this_thread::sleep_for(std::chrono::milliseconds{30}); }, out) >>
      graph.fill(out, 7);
  return graph;
}

}  // namespace

TEST_CASE("to_vector and assign without a stream wait for the launches that use the buffer") {
  const Stream stream{place(), {.non_blocking = true}};
  const Buffer<int> out = filled(4, 0);
  GraphExec exec = late_seven(out).instantiate(place());
  exec.launch(stream);
  CHECK(first_of(out) == 7);
  exec.launch(stream);
  out.assign({1, 2, 3, 4});
  CHECK(out.to_vector(stream) == std::vector{1, 2, 3, 4});

  late_seven(out).instantiate(place()).launch(stream);
  CHECK(first_of(out) == 7);
  out.assign({1, 2, 3, 4});
  {
    Recorder recorder{stream};
    recorder.embed(late_seven(out));
  }
  CHECK(first_of(out) == 7);
}

TEST_CASE("to_vector without a stream does not wait for launches that use other buffers") {
  const Stream stream{place()};
  const Buffer<int> used = filled(1, 0);
  const Buffer<int> unused = filled(1, 3);
  const Gate gate{stream};
  late_seven(used).instantiate(place()).launch(stream);
  CHECK(first_of(unused) == 3);
  CHECK(gate.holding());
}

TEST_CASE("assign writes a word that a launch waits for, but no other bytes of that launch with it") {
  const Stream stream{place()};
  const Buffer<unsigned> flag_and_data{place(), {0U, 5U}};
  const Buffer<unsigned> out = filled(1, 0U);
  const GraphDef graph;
  graph.wait_value(flag_and_data.slice(0, 1), 1U) >> graph.copy(out, flag_and_data.slice(1, 1));
  GraphExec exec = graph.instantiate(place());
  exec.launch(stream);
  check_refused(Errc::bad_argument, {"waits for a word"}, [&] { flag_and_data.assign({1U, 9U}); });
  flag_and_data.slice(0, 1).assign({1U});
  CHECK(out.to_vector(stream)[0] == 5);
}

TEST_CASE("to_vector throws what a host node of the awaited launch threw") {
  const Stream stream{place()};
  const Buffer<int> out = filled(1, 0);
  const GraphDef graph;
  graph.host([] { throw std::runtime_error{"no input"}; }).succ().insert(graph.fill(out, 7));
  GraphExec exec = graph.instantiate(place());
  exec.launch(stream);
  CHECK_THROWS_WITH(out.to_vector(stream), Catch::Contains("no input"));
  exec.launch(stream);
  CHECK_THROWS_WITH(out.to_vector(), Catch::Contains("no input"));
}

TEST_CASE("a stream is ordered with the legacy default stream, unless it is non-blocking", "[gpu]") {
  unsigned flags = 9;
  REQUIRE(cudaStreamGetFlags(Stream{gpu}.native_handle(), &flags) == cudaSuccess);
  CHECK(flags == cudaStreamDefault);
  REQUIRE(cudaStreamGetFlags(Stream{gpu, {.non_blocking = true}}.native_handle(), &flags) == cudaSuccess);
  CHECK(flags == cudaStreamNonBlocking);
}

TEST_CASE("a buffer that is allocated in stream order is freed in it, and its memory is used again",
          "[gpu]") {
  constexpr std::size_t bytes = std::size_t{16} << 20;
  const Stream stream{gpu};
  const Buffer<std::byte> out{gpu, 1};
  cudaMemPool_t pool = nullptr;
  REQUIRE(cudaDeviceGetMemPool(&pool, 0) == cudaSuccess);
  std::uint64_t peak = 0;
  REQUIRE(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &peak) == cudaSuccess);
  Gate gate{stream};
  for (int step = 1; step <= 40; ++step) {
    const Buffer<std::byte> temporary{stream, bytes};
    cudaMemsetAsync(temporary.data(), step, bytes, stream.native_handle());
    cudaMemcpyAsync(out.data(), temporary.data(), 1, cudaMemcpyDefault, stream.native_handle());
  }
  CHECK(gate.holding());
  gate.open();
  CHECK(out.to_vector(stream)[0] == std::byte{40});
  REQUIRE(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &peak) == cudaSuccess);
  CHECK(peak <= 8 * bytes);
}

}  // namespace cudag::test
