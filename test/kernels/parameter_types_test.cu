#include <cuda_runtime.h>

#include <bit>
#include <random>

#include "kernels/samples.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

extern "C" __global__ void put_unnamed(float* out, float value) { *out = value; }

namespace {

constexpr std::string_view typed_source = R"(
  extern "C" __global__ void put_all(double* out, float a, int b, unsigned c, double d, long e) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d, out[4] = e;
  }
  __global__ void put_named(float* out, const float* in, int offset) { *out = *in + offset; })";

constexpr std::string_view untyped_ptx = R"(
  .version 7.0
  .target sm_75
  .address_size 64
  .visible .entry put_bits(.param .u64 word, .param .b32 value) {
    .reg .u64 %address;
    .reg .b32 %value;
    ld.param.u64 %address, [word];
    ld.param.b32 %value, [value];
    st.b32 [%address], %value;
    ret;
  })";

/// Queues `kernel`, which takes a word and a value, as code that knows only the driver would.
void launch_by_driver(cudaStream_t stream, cudaFunction_t kernel, unsigned* word, unsigned value) {
  using U = unsigned;
  void* entry = nullptr;
  REQUIRE(cudaGetDriverEntryPointByVersion("cuLaunchKernel", &entry, 12000, cudaEnableDefault) ==
          cudaSuccess);
  std::array<void*, 2> arguments{&word, &value};
  REQUIRE(reinterpret_cast<int (*)(cudaFunction_t, U, U, U, U, U, U, U, cudaStream_t, void**, void**)>(entry)(
              kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr) == 0);
}

}  // namespace

TEST_CASE("random numbers reach a loaded extern C kernel as a call would convert them", "[gpu]") {
  const Module loaded = GENERATE(false, true)
                            ? Module::from_source(typed_source)
                            : Module{compile(typed_source, {.architecture = "compute_75"}).image};
  const auto out = filled(5, 0.0);
  const GraphDef g;
  const KernelNode node = g.launch({}, loaded.kernel("put_all"), out, 1, 2.0F, 3L, 4, 5);
  GraphExec exec = g.instantiate(place());
  run(exec);
  std::vector<double> wanted{1, 2, 3, 4, 5};
  CHECK(out.to_vector() == wanted);
  std::mt19937 random{1};  // NOLINT(cert-msc*): the test is to be repeatable.
  for (int round = 0; round < 300; ++round) {
    const std::size_t i = random() % wanted.size();
    const int value = static_cast<int>(random() % 20'001) - (i == 2 ? 0 : 10'000);
    const auto set = [&](auto number, bool same_type) {
      const auto way = random() % (same_type ? 6 : 3);
      if (way == 0) node.set_arg(i + 1, number);
      if (way == 1) node.set_arg(i + 1, Param{number});
      if (way == 2 && (std::is_integral_v<decltype(number)> || i == 0 || i == 3)) {
        node.set_arg(i + 1, value_at(filled(1, number)));
      } else if (way == 2) {
        check_refused(Errc::bad_argument, {"integer"},
                      [&] { node.set_arg(i + 1, value_at(filled(1, number))); });
        return;
      }
      if (way == 3) node.set_arg(i + 1, exactly(number));
      if (way == 4) node.set_arg(i + 1, exactly(Param{number}));
      if (way == 5) node.set_arg(i + 1, exactly(value_at(filled(1, number))));
      wanted[i] = value;
    };
    const auto type = random() % 5;
    if (type == 0) set(static_cast<float>(value), i == 0);
    if (type == 1) set(value, i == 1);
    if (type == 2) set(static_cast<short>(value), false);
    if (type == 3) set(static_cast<double>(value), i == 3);
    if (type == 4) set(static_cast<long>(value), i == 4);
    exec.update(g);
    run(exec);
    CAPTURE(round, i, type);
    REQUIRE(out.to_vector() == wanted);
  }
  node.set_arg(3, 3'000'000'000L);
  CHECK(node.arg<unsigned>(3) == 3'000'000'000U);
  check_refused(Errc::bad_argument, {"32-bit integer", "cannot hold"}, [&] { node.set_arg(3, 1L << 32); });
  check_refused(Errc::bad_argument, {"cannot be read as float"}, [&] { return node.arg<float>(3); });
  node.set_arg(1, exactly(value_at(filled(1, std::bit_cast<int>(0.5F)))));
  run(g);
  CHECK(first_of(out) == 0.5);
}

TEST_CASE("a number for a parameter of unknown type is refused, unless it is inside exactly", "[gpu]") {
  const auto out = filled(1, 0.0F);
  const Kernel put_bits = Module::from_ptx(untyped_ptx).kernel("put_bits");
  const GraphDef g;
  check_refused(Errc::bad_argument, {"argument 1", "exactly"}, [&] { g.launch({}, put_bits, out, 2.0F); });
  const auto node =
      GENERATE(false, true)
          ? g.launch({}, put_bits, out, exactly(1.0F))
          : g.capture([](cudaStream_t s, float* to) { put_unnamed<<<1, 1, 0, s>>>(to, 1); }, out)
                .nodes()
                .front()
                .as<KernelNode>();
  const auto check_unknown = [&](const auto& number) {
    check_refused(Errc::bad_argument, {"argument 1", "exactly"}, [&] { node.set_arg(1, number); });
  };
  check_unknown(2);
  check_unknown(Param{2.0F});
  check_unknown(value_at(out));
  check_refused(Errc::bad_argument, {"4 bytes, but 8"}, [&] { node.set_arg(1, exactly(2.0)); });
  CHECK(node.arg<float>(1) == 1);
  node.set_arg(1, exactly(2.0F));
  run(g);
  CHECK(first_of(out) == 2);
}

TEST_CASE("a loaded kernel's C++ name decides which pointers it takes, and which it only reads", "[gpu]") {
  const Kernel kernel = Module::from_source(typed_source).kernel("put_named");
  const auto in = filled(1, 1.0F);
  const auto wide = filled(1, 0.0);
  const GraphDef g;
  check_refused(Errc::bad_argument, {"argument 0", "float*", "double*"},
                [&] { g.launch({}, kernel, wide, in, 0); });
  const KernelNode node = g.launch({}, kernel, filled(1, 0.0F), in, -1);
  g.launch({}, kernel, filled(1, 0.0F), in, 0);
  CHECK(g.hazards().empty());
  check_refused(Errc::bad_argument, {"const float*"}, [&] { node.set_arg(1, wide); });
  check_refused(Errc::bad_argument, {"const float*"}, [&] { node.set_arg(1, wide.data()); });
  check_refused(Errc::bad_argument, {"const float*"}, [&] { node.set_arg(1, 1.0); });
  check_refused(Errc::bad_argument, {"cannot be read"}, [&] { return node.arg<Buffer<double>>(1); });
  check_refused(Errc::bad_argument, {"cannot be read"}, [&] { return node.arg<float>(2); });
  check_refused(Errc::bad_argument, {"cannot be read"}, [&] { return node.arg<unsigned>(2); });
  CHECK(node.arg<long>(2) == -1);
  CHECK(node.arg<Buffer<float>>(1) == in);
  node.set_arg(1, exactly(wide));
  CHECK(node.arg<void*>(1) == wide.data());
}

TEST_CASE("a captured kernel keeps its Module loaded, and has its parameter types", "[gpu]") {
  const auto word = filled(1, 0U);
  GraphExec exec{place()};
  for (const unsigned factor : {1U, 2U, 3U}) {
    const GraphDef g;
    {
      const Module loaded = Module::from_source(
          R"(extern "C" __global__ void jit(unsigned* word, unsigned value) { *word = value * FACTOR; })",
          {.flags = {"-DFACTOR=" + std::to_string(factor)}});
      g.capture(launch_by_driver, loaded.kernel("jit").native_handle(), word, 1U);
    }
    g.nodes().front().as<KernelNode>().set_arg(1, 5.0);
    exec.update(g);
    run(exec);
    CHECK(first_of(word) == 5 * factor);
  }
}

TEST_CASE("exactly passes the bytes to a typed parameter, but never stands for an object") {
  const GraphDef g;
  const KernelNode node = g.launch({}, Kernel{through_shared}, filled(1, 0U), exactly(1.0F));
  CHECK(node.arg<unsigned>(1) == std::bit_cast<unsigned>(1.0F));
  const HostNode host = g.host([](const std::string&) {}, std::string{});
  check_refused(Errc::bad_argument, {"more than its bytes"},
                [&] { host.set_arg(0, exactly(std::array<char, sizeof(std::string)>{})); });
}
