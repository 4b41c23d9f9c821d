#include "order/samples.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__global__ void takes_const_pointer(const int* /*data*/) {}
__global__ void put_at(int* data, int index, int value) { data[index] = value; }

/// Writes the two elements of `data` on two branches.
void fork_over(cudaStream_t stream, const Stream& side, int* data) {
  const Event fork;
  const Event join;
  cudaEventRecord(fork.native_handle(), stream);
  cudaStreamWaitEvent(side.native_handle(), fork.native_handle());
  put_at<<<1, 1, 0, stream>>>(data, 0, 1);
  put_at<<<1, 1, 0, side.native_handle()>>>(data, 1, 2);
  cudaEventRecord(join.native_handle(), side.native_handle());
  cudaStreamWaitEvent(stream, join.native_handle());
}

}  // namespace

TEST_CASE("concurrent accesses conflict with reads and writes, and not with each other") {
  const auto x = filled(1, 0);
  const GraphDef g;
  g.launch({}, takes_pointer, concurrent(x));
  g.launch({}, takes_const_pointer, concurrent(x));
  g.launch(LaunchConfig{}, Kernel{takes_const_pointer}, concurrent(x));
  g.launch({}, takes_pointer, concurrent(Param{x}));
  g.launch({}, takes_pointer, concurrent(x.slice(Param{0}, 1)));
  g.join().uses(concurrent(x));
  g.fill(concurrent(x), 1);
  g.copy(concurrent(x), filled(1, 0));
  g.copy(filled(1, 0), concurrent(x));
  g.write_value(concurrent(x), 1);
  const std::size_t count = g.size();
  CHECK(messages(g) == Strings{});
  g.order_by_data();
  CHECK(g.edges().empty());

  const Node other = GENERATE(false, true) ? g.join().uses(reads(x)) : g.join().uses(x);
  REQUIRE(g.hazards().size() == count);
  CHECK(messages(g)[0].find("concurrently accesses") != std::string::npos);
  g.order_by_data();
  CHECK(other.pred().size() == count);
}

TEST_CASE("a capture takes concurrent buffers", "[gpu]") {
  const auto x = filled(2, 0);
  const auto work = [](cudaStream_t stream, int* data) {
    put_at<<<1, 1, 0, stream>>>(data, 0, 1);
    cudaMemsetAsync(data + 1, 0, sizeof(int), stream);
  };
  const GraphDef g;
  g.capture(work, concurrent(x));
  g.capture(work, concurrent(x));
  CHECK(messages(g) == Strings{});
  g.capture(work, x);
  CHECK(!g.hazards().empty());
}

TEST_CASE("the branches of one capture are no hazard, and order_by_data leaves them side by side", "[gpu]") {
  const auto x = filled(2, 0);
  const auto y = filled(2, 0);
  const Stream side{place()};
  const GraphDef g;
  const Node clear = g.fill(x, 9);
  if (GENERATE(false, true)) {
    g.capture([&](cudaStream_t stream, int* data) { fork_over(stream, side, data); }, x);
  } else {
    g.capture([&](cudaStream_t stream) { fork_over(stream, side, x.data()); });
  }
  const Node copy = g.copy(y, x);
  g.order_by_data();
  CHECK(clear.succ().size() == 2);
  CHECK(copy.pred().size() == 2);
  CHECK(g.edges().size() == 4);
  run(g);
  CHECK(y.to_vector() == std::vector{1, 2});
}

TEST_CASE("two copies of one capture are a hazard", "[gpu]") {
  const GraphDef captured;
  captured.capture([](cudaStream_t stream, int* data) { put_at<<<1, 1, 0, stream>>>(data, 0, 1); },
                   filled(1, 0));
  const GraphDef g;
  g.embed(captured);
  g.embed(captured);
  CHECK(g.hazards().size() == 1);
}
